"""Telling a howl from a singer.

A howl is loud and repeats itself, but so does a held note, and listening alone cannot tell them apart. So
when the microphone hears such a sound, a faint noise is added to the output for a moment. No singer knows
that noise: it is found in the microphone's signal only if the output leaks back into it.
"""

import numpy as np
from numpy.typing import NDArray

from rtmask.live.limiter import PROBE
from rtmask.live.relay import Relay

Signal = NDArray[np.floating]

# When to probe. Peaks are fractions of full scale at the microphone, or of the ceiling at the output.
LOUD_PEAK = 0.35
PINNED_PEAK = 0.9
RECENT_SECONDS = 0.2
REPEAT_SECONDS = (0.08, 0.6)  # Speech does not repeat its waveform after this long.
REPEAT_CORRELATION = 0.75
FIRST_PAUSE_SECONDS = 1  # It doubles with each probe that finds nothing, until the sound grows or ends.
LONGEST_PAUSE_SECONDS = 4
LAPSE_SECONDS = 2  # After this long without suspicion, a sound counts as new.
GROWTH = 1.4

# The probe.
PROBE_SECONDS = 0.3
PROBE_BAND_HZ = (200, 7000)
PROBE_LEVEL = 0.06  # Of the output's RMS level: 24 dB below it.
MAX_BOOST = 3  # The probe grows by as much as the limiter turns the rest down, up to this.
PROBE_RAMP_SECONDS = 0.01
CLIPPED_SHARE = 0.1  # A microphone that clips this often cannot hear the probe, so the rest is held back.
LONGEST_ECHO_SECONDS = 0.5

# The verdict.
SIGNIFICANCE = (
    7.0  # Standard deviations. A sound that does not depend on the probe gets there at 1 lag in 10^11.
)
LEAST_LOOP_GAIN = 0.25  # By the strongest single echo.
LEAST_PINNED_LOOP_GAIN = 0.01  # A room's resonances can stand this far above its strongest echo.


class HowlGuard:
    """Watches a relay that carries a microphone. Call `howling` about 20 times a second."""

    def __init__(self, relay: Relay) -> None:
        self._relay, self._rate = relay, relay.rate
        frames = self._frames(PROBE_SECONDS)
        self._ramp = _ramp(frames, self._frames(PROBE_RAMP_SECONDS))
        self._probe, self._random = np.zeros(frames, PROBE), np.random.default_rng(0)
        self._start, self._waiting = -self._frames(2 * LONGEST_PAUSE_SECONDS), False
        self._probed_level, self._pause_seconds, self._last_suspicion = 0.0, FIRST_PAUSE_SECONDS, 0
        relay.limiter["probe_start"], relay.limiter["probe"] = self._start, self._probe.ctypes.data
        relay.limiter["probe_frames"] = frames

    def _frames(self, seconds: float) -> int:
        return round(seconds * self._rate)

    def howling(self) -> bool:
        now, recent = self._relay.heard.written, self._frames(RECENT_SECONDS)
        dry = self._relay.dry.read(now - recent - self._frames(REPEAT_SECONDS[1]), now)[:, 0]
        heard = self._relay.heard.read(now - recent, now)[:, 0]
        peak = max(np.abs(dry[-recent:]).max(), np.abs(heard).max() / self._relay.limiter["ceiling"])
        least_gain = LEAST_PINNED_LOOP_GAIN if peak > PINNED_PEAK else LEAST_LOOP_GAIN
        if self._waiting and self._loop_gain(now) > least_gain:
            self._waiting, self._probed_level = False, 0.0
            return True
        if peak > LOUD_PEAK and heard.any() and _repeats(dry, recent, self._frames(REPEAT_SECONDS[0])):
            self._consider_probe(now, dry[-recent:], heard)
        return False

    def _consider_probe(self, now: int, dry: Signal, heard: Signal) -> None:
        """Probe a sound that is new or has grown. One that stays as it is gets probed ever more rarely."""
        if now - self._last_suspicion > self._frames(LAPSE_SECONDS):
            self._probed_level = 0.0
        self._last_suspicion, level, seconds = now, dry.std(), (now - self._start) / self._rate
        if level > GROWTH * self._probed_level and seconds > PROBE_SECONDS:
            self._pause_seconds = FIRST_PAUSE_SECONDS
        elif seconds > self._pause_seconds:
            self._pause_seconds = min(2 * self._pause_seconds, LONGEST_PAUSE_SECONDS)
        else:
            return
        self._waiting, self._probed_level = True, max(level, self._probed_level)
        self._start_probe(heard, clipped=bool(np.mean(np.abs(dry) > PINNED_PEAK) > CLIPPED_SHARE))

    def _start_probe(self, heard: Signal, *, clipped: bool) -> None:
        limiter = self._relay.limiter
        boost = 1 if clipped else min(limiter["envelope"] / limiter["ceiling"], MAX_BOOST)
        white = np.fft.rfft(self._random.standard_normal(len(self._probe)))
        noise = np.fft.irfft(white * _in_band(len(self._probe), self._rate), len(self._probe))
        noise *= PROBE_LEVEL * boost * heard.std() / noise.std()
        headroom = np.abs(noise).max() / limiter["ceiling"]
        self._probe["gain"] = 1 - self._ramp * (1 if clipped else headroom)
        self._probe["noise"], self._probe["played"] = noise * self._ramp, 0
        limiter["probe_start"] = self._start = self._relay.heard.written

    def _loop_gain(self, now: int) -> float:
        """The gain round the loop by the probe's strongest echo so far, or 0 if there is no sure echo."""
        start, longest, probe = self._start, self._frames(LONGEST_ECHO_SECONDS), self._probe["played"].copy()
        stop = min(now, start + len(probe) + longest)
        self._waiting = stop == now
        overwritten = now - (start - longest) > self._relay.heard.length // 2  # As after a spell of muting.
        if overwritten or stop - start < len(probe) // 3:
            return 0.0
        returned = self._relay.dry.read(start, stop)[:, 0]
        # A howl that is more noise than tone would drown the probe, so its own strongest echo is taken out.
        rest = self._relay.heard.read(start - longest, stop)[:, 0]
        rest[longest : longest + len(probe)] -= probe[: stop - start]
        lag, _ = _best_match(rest, returned)
        echo = rest[lag : lag + len(returned)]
        residue = returned - echo * (echo @ returned) / (echo @ echo + 1e-30)
        return _echo_gain(probe, residue, self._rate) * self._relay.limiter["volume"]


def _ramp(frames: int, edge_frames: int) -> Signal:
    """From 0 up to 1 and back."""
    from_edge = np.minimum(np.arange(frames), np.arange(frames)[::-1])
    return np.sin(np.pi / 2 * np.minimum(from_edge / edge_frames, 1)) ** 2


def _in_band(points: int, rate: int) -> NDArray[np.bool_]:
    frequencies = np.fft.rfftfreq(points, 1 / rate)
    return (PROBE_BAND_HZ[0] < frequencies) & (frequencies < PROBE_BAND_HZ[1])


def _correlate(signal: Signal, template: Signal) -> Signal:
    """The sum of signal[lag + n] * template[n], for every lag in `signal`."""
    points = 1 << (len(signal) + len(template)).bit_length()
    products = np.fft.rfft(signal.astype(float), points) * np.fft.rfft(template.astype(float), points).conj()
    return np.fft.irfft(products)[: len(signal)]


def _best_match(signal: Signal, template: Signal) -> tuple[int, float]:
    """Where in `signal` the stretch most like `template` starts, and the size of their correlation."""
    sums = np.concatenate([[0], np.cumsum(signal.astype(float) ** 2)])
    energies = sums[len(template) :] - sums[: -len(template)] + 1e-9 * sums[-1]
    products = np.abs(_correlate(signal, template)[: len(energies)])
    correlations = products / np.sqrt(energies * np.square(template, dtype=float).sum() + 1e-30)
    return int(correlations.argmax()), float(correlations.max())


def _repeats(signal: Signal, recent: int, least_lag: int) -> bool:
    return _best_match(signal[:-least_lag], signal[-recent:])[1] > REPEAT_CORRELATION


def _echo_gain(probe: Signal, returned: Signal, rate: int) -> float:
    """A matched filter. It whitens `returned` first, since the howl's tones are far louder than the echo."""
    points = 1 << (len(returned) + len(probe)).bit_length()
    spectrum, band = (
        np.fft.rfft(returned * _ramp(len(returned), len(returned) // 20), points),
        _in_band(points, rate),
    )
    weights = band / (np.convolve(np.abs(spectrum) ** 2, np.hanning(17), "same") + 1e-20)
    whitened = np.fft.irfft(spectrum * weights)[: len(returned)]
    products = np.abs(_correlate(whitened, probe))
    variances = _correlate(whitened**2, probe**2) / band.mean()
    scores = products / np.sqrt(np.maximum(variances, 1e-6 * variances.max() + 1e-30))
    if scores.max() < SIGNIFICANCE:
        return 0.0
    return float(
        products[scores.argmax()] / (2 / points * weights * np.abs(np.fft.rfft(probe, points)) ** 2).sum()
    )
