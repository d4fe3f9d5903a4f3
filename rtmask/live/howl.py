"""Telling a howl from a singer.

A howl is loud and repeats itself, but so does a held note. A voice is a row of harmonics that wavers, so such
a sound is let be. For any other, a faint noise is added to the output for a moment. No whistler knows that
noise: it is found in the microphone's signal only if the output leaks back into it.
"""

import numpy as np

from rtmask.live.howl_signs import HEARD_SECONDS, Signal, best_match, correlate, in_band, may_howl, ramp
from rtmask.live.limiter import PROBE
from rtmask.live.relay import Relay

# When to probe. Peaks are fractions of full scale at the microphone, or of the ceiling at the output.
LOUD_PEAK = 0.35
PINNED_PEAK = 0.9
RECENT_SECONDS = 0.2
SUSPECT_SECONDS = 0.1  # A voice may pass for a howl for a moment, as between two notes.
PAUSE_SECONDS = 1  # From the start of one probe to the next.

# The probe.
PROBE_SECONDS = 0.5
PROBE_LEVEL = 0.1  # Of the output's RMS level: 20 dB below it.
MAX_BOOST = 1.8  # The probe grows by as much as the limiter turns the rest down, up to this.
PROBE_RAMP_SECONDS = 0.01
CLIPPED_SHARE = 0.1  # A microphone that clips this often cannot hear the probe, so the rest is held back.
LONGEST_ECHO_SECONDS = 0.5

# The verdict.
LEAST_HEARD_SECONDS = 0.1  # Of the probe.
SIGNIFICANCE = (
    7.0  # Standard deviations. A sound that does not depend on the probe gets there at 1 lag in 10^11.
)
TAIL_SECONDS = 0.1  # Reverberation has no strong echo, but many weak ones within this span.
TAIL_SIGNIFICANCE = 9.0  # Standard deviations of their scores' mean square, which is not Gaussian.
# Of the strongest echo and of the tail. A room's resonances can stand far above both.
LEAST_GAINS, LEAST_PINNED_GAINS = (0.25, 0.1), (0.01, 0.05)


class HowlGuard:
    """Watches a relay that carries a microphone. Call `howling` about 20 times a second."""

    def __init__(self, relay: Relay) -> None:
        self._relay, self._rate = relay, relay.rate
        frames = self._frames(PROBE_SECONDS)
        self._ramp = ramp(frames, self._frames(PROBE_RAMP_SECONDS))
        self._probe, self._random = np.zeros(frames, PROBE), np.random.default_rng(0)
        self._start, self._waiting = -self._frames(PAUSE_SECONDS), False
        self._last_innocent, self._probed_clipped = 0, False
        relay.limiter["probe_start"], relay.limiter["probe"] = self._start, self._probe.ctypes.data
        relay.limiter["probe_frames"] = frames

    def _frames(self, seconds: float) -> int:
        return round(seconds * self._rate)

    def howling(self) -> bool:
        now, recent = self._relay.heard.written, self._frames(RECENT_SECONDS)
        dry = self._relay.dry.read(now - self._frames(HEARD_SECONDS), now)[:, 0]
        heard = self._relay.heard.read(now - recent, now)[:, 0]
        peak = max(np.abs(dry[-recent:]).max(), np.abs(heard).max() / self._relay.limiter["ceiling"])
        if self._waiting and self._has_returned(now, is_pinned=peak > PINNED_PEAK):
            self._waiting, self._last_innocent = False, now
            return True
        clipped = bool(np.mean(np.abs(dry[-recent:]) > PINNED_PEAK) > CLIPPED_SHARE)
        if not (peak > LOUD_PEAK and heard.any() and may_howl(dry, self._rate, clipped=clipped)):
            self._last_innocent = now
        is_due = now - self._start >= self._frames(PAUSE_SECONDS)
        is_drowned = self._waiting and clipped and not self._probed_clipped
        if is_drowned or (is_due and now - self._last_innocent > self._frames(SUSPECT_SECONDS)):
            self._waiting, self._probed_clipped = True, clipped
            self._start_probe(heard, clipped=clipped)
        return False

    def _start_probe(self, heard: Signal, *, clipped: bool) -> None:
        limiter = self._relay.limiter
        boost = 1 if clipped else min(limiter["envelope"] / limiter["ceiling"], MAX_BOOST)
        white = np.exp(2j * np.pi * self._random.random(len(self._probe) // 2 + 1))
        noise = np.fft.irfft(white * in_band(len(self._probe), self._rate), len(self._probe))
        noise *= PROBE_LEVEL * boost * heard.std() / noise.std()
        headroom = np.abs(noise).max() / limiter["ceiling"]
        self._probe["gain"] = 1 - self._ramp * (1 if clipped else headroom)
        self._probe["noise"], self._probe["played"] = noise * self._ramp, 0
        limiter["probe_start"] = self._start = self._relay.heard.written

    def _has_returned(self, now: int, *, is_pinned: bool) -> bool:
        """Whether the probe has surely come back, and loud enough for a howl."""
        start, longest, probe = self._start, self._frames(LONGEST_ECHO_SECONDS), self._probe["played"].copy()
        stop = min(now, start + len(probe) + longest)
        self._waiting = stop == now
        overwritten = now - (start - longest) > self._relay.heard.length // 2  # As after a spell of muting.
        if overwritten or stop - start < self._frames(LEAST_HEARD_SECONDS):
            return False
        returned = self._relay.dry.read(start, stop)[:, 0]
        # A howl that is more noise than tone would drown the probe, so its own strongest echo is taken out.
        rest = self._relay.heard.read(start - longest, stop)[:, 0]
        rest[longest : longest + len(probe)] -= probe[: stop - start]
        lag, _ = best_match(rest, returned)
        echo = rest[lag : lag + len(returned)]
        residue = returned - echo * (echo @ returned) / (echo @ echo + 1e-30)
        volume = self._relay.limiter["volume"]
        least_echo, least_tail = LEAST_PINNED_GAINS if is_pinned else LEAST_GAINS
        return bool(
            _echo_gain(probe, residue, self._rate) * volume > least_echo
            or _tail_gain(probe, residue, self._rate) * volume > least_tail
        )


def _echo_gain(probe: Signal, returned: Signal, rate: int) -> float:
    """The gain of the strongest echo, or 0 if there is no sure one."""
    scores, gains = _matched(probe, returned, rate, whitening=1)
    lag = np.abs(scores).argmax()
    return float(abs(gains[lag])) if abs(scores[lag]) > SIGNIFICANCE else 0.0


def _tail_gain(probe: Signal, returned: Signal, rate: int) -> float:
    """The gain of the strongest span of echoes, or 0 if there is no sure one."""
    span, lags = round(TAIL_SECONDS * rate), len(returned) - round(LEAST_HEARD_SECONDS * rate)
    if lags <= span:
        return 0.0
    # Only a flat spectrum makes neighbouring scores independent, and their mean steady.
    scores, gains = _matched(probe, returned, rate, whitening=0.5)
    sums = np.cumsum(scores[:lags] ** 2, dtype=float)
    means = (sums[span:] - sums[:-span]) / span
    first, excess = int(means.argmax()), means.max()
    # What is left of a tone makes neighbouring scores alike, and their mean less sure.
    strongest = scores[first : first + span]
    likeness = correlate(strongest, strongest)[: span // 10] / (strongest @ strongest + 1e-30)
    independent = span / (1 + 2 * np.sum(likeness[1:] ** 2))
    if (excess - 1) * np.sqrt(independent / 2) < TAIL_SIGNIFICANCE:
        return 0.0
    energy = np.sum(gains[first : first + span] ** 2) * in_band(span, rate).mean()
    return float(np.sqrt(energy * (1 - 1 / excess)))


def _matched(probe: Signal, returned: Signal, rate: int, *, whitening: float) -> tuple[Signal, Signal]:
    """A matched filter: for each lag, the echo's size in standard deviations, and its gain.

    The howl's tones are far louder than the echo, so `returned` is first divided by its power spectrum,
    raised to `whitening`.
    """
    points = 1 << (len(returned) + len(probe)).bit_length()
    spectrum = np.fft.rfft(returned * ramp(len(returned), len(returned) // 20), points)
    band = in_band(points, rate)
    weights = band / (np.convolve(np.abs(spectrum) ** 2, np.hanning(17), "same") + 1e-20) ** whitening
    whitened = np.fft.irfft(spectrum * weights)[: len(returned)]
    products = correlate(whitened, probe)
    variances = correlate(whitened**2, probe**2) / band.mean()
    scores = products / np.sqrt(np.maximum(variances, 1e-6 * variances.max() + 1e-30))
    return scores, products / (2 / points * weights * np.abs(np.fft.rfft(probe, points)) ** 2 + 1e-30).sum()
