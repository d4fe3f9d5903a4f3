"""Whether a loud sound may be a howl, as far as listening alone can tell."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Signal = NDArray[np.floating]

BAND_HZ = (200, 7000)  # Where small loudspeakers and microphones work.
HEARD_SECONDS = 1.0
LEAST_RATE_HZ = 16_000

# A sound repeats if its latest stretch correlates with an earlier one.
RUMBLE_HZ = 200  # Hum and rumble repeat too, so what lies below this counts for less.
LEAST_LAG_SECONDS = 0.08  # Speech does not repeat its waveform after this long.
REPEAT_SECONDS, REPEAT_CORRELATION = 0.2, 0.55
CLIPPED_CORRELATION = 0.35  # Clipping turns a howl of many tones into something like noise.
BURST_CORRELATION = 0.85  # For a sound with dips, such as laughter.
DIP_SECONDS, DIP_LEVEL = 0.05, 0.4  # Of the RMS level of the loudest such span.
EXACT_SECONDS = 0.4
EXACT_CORRELATION = 0.998  # A singer's pitch wavers more.
EXACT_FLAT_CORRELATION = 0.95  # With the spectrum flattened, which brings out the breath and the jitter.
FLATTENING_HZ, FLATTENING_RANGE = 200, 1e-4

# A voice has a period, and its lowest harmonics.
VOICE_SECONDS, FRAME_SECONDS, HOP_SECONDS = 0.265, 0.064, 0.025
PITCH_HZ = (55, 1200)
PERIODICITY = 0.8
WEAKEST_HARMONIC = 10 ** (-30 / 10)  # Of the strongest one's power.
TONE_HZ = 60  # How far the window and a waver spread a tone.
LOWEST_REST_HZ = 240  # Rumble would outweigh weak harmonics.
SURE_HARMONICITY = 0.94


def may_howl(sound: Signal, rate: int, *, clipped: bool = False) -> bool:
    """`sound` is the last `HEARD_SECONDS` from the microphone."""
    step = max(rate // LEAST_RATE_HZ, 1)
    sound, rate = sound[::step], rate // step  # Unfiltered, so that a very high howl stays, as its alias.
    above_rumble = _above_rumble(sound, rate)
    latest = above_rumble[-round(REPEAT_SECONDS * rate) :]
    levels = [part.std() for part in np.array_split(latest, round(REPEAT_SECONDS / DIP_SECONDS))]
    least = CLIPPED_CORRELATION if clipped else REPEAT_CORRELATION
    if min(levels) < DIP_LEVEL * max(levels):
        least = BURST_CORRELATION
    if _repetition(above_rumble, rate, REPEAT_SECONDS) < least:
        return False
    # A voice is more alike from period to period than over a long time, and a howl is not. The last two are
    # for a howl with true harmonics: the loudspeaker distorts, or a scrap of voice goes round and round.
    harmonicity = _harmonicity(sound[-round(VOICE_SECONDS * rate) :], rate)
    lasting = _repetition(sound, rate, EXACT_SECONDS)
    return (
        harmonicity < min(lasting, SURE_HARMONICITY)
        or lasting > EXACT_CORRELATION
        or _repetition(_flattened(sound, rate), rate, EXACT_SECONDS) > EXACT_FLAT_CORRELATION
    )


def _above_rumble(sound: Signal, rate: int) -> Signal:
    squares = np.fft.rfftfreq(len(sound), 1 / rate) ** 2
    return np.fft.irfft(np.fft.rfft(sound) * squares / (squares + RUMBLE_HZ**2), len(sound))


def _repetition(sound: Signal, rate: int, seconds: float) -> float:
    return best_match(sound[: -round(LEAST_LAG_SECONDS * rate)], sound[-round(seconds * rate) :])[1]


def _flattened(sound: Signal, rate: int) -> Signal:
    spectrum = np.fft.rfft(sound * ramp(len(sound), rate // 100))
    power = np.convolve(np.abs(spectrum) ** 2, np.ones(FLATTENING_HZ * len(sound) // rate), "same")
    weights = in_band(len(sound), rate) / np.sqrt(power + FLATTENING_RANGE * power.max() + 1e-30)
    return np.fft.irfft(spectrum * weights, len(sound))


def _harmonicity(sound: Signal, rate: int) -> float:
    """How periodic the second best short frame is without its strongest tone, or 0 if it has no pitch.

    A howl's strongest tone alone would make it look periodic, but its other tones lie at random. The second
    harmonic must be there, since clipping gives a howl the odd ones.
    """
    window = np.hanning(round(FRAME_SECONDS * rate))
    frames = sliding_window_view(sound - sound.mean(), len(window))[:: round(HOP_SECONDS * rate)] * window
    points = 2 << len(window).bit_length()
    power = np.abs(np.fft.rfft(frames, points)) ** 2 + 1e-30
    pitches_hz = np.geomspace(*PITCH_HZ, 1000)
    fine = 4  # High notes have periods of few samples.
    lags = np.rint(fine * rate / pitches_hz).astype(int)
    taper = np.fft.irfft(np.abs(np.fft.rfft(window, points)) ** 2, fine * points)

    def periodicity(spectra: Signal) -> Signal:
        products = np.fft.irfft(spectra, fine * points)
        return products[:, lags] / products[:, :1] * taper[0] / taper[lags]

    hertz = np.fft.rfftfreq(points, 1 / rate)
    rest = power * (hertz > LOWEST_REST_HZ) * (np.abs(hertz - hertz[power.argmax(axis=1), None]) > TONE_HZ)
    strong = power > WEAKEST_HARMONIC * power.max(axis=1, keepdims=True)
    first, second, third = (
        strong[:, np.rint(number * pitches_hz * points / rate).astype(int)] for number in (1, 2, 3)
    )
    is_pitch = (periodicity(power) > PERIODICITY) & second & (first | third)
    return float(np.sort((periodicity(rest) * is_pitch).max(axis=1))[-2])


def ramp(frames: int, edge_frames: int) -> Signal:
    """From 0 up to 1 and back."""
    from_edge = np.minimum(np.arange(frames), np.arange(frames)[::-1])
    return np.sin(np.pi / 2 * np.minimum(from_edge / edge_frames, 1)) ** 2


def in_band(points: int, rate: int) -> NDArray[np.bool_]:
    frequencies = np.fft.rfftfreq(points, 1 / rate)
    return (BAND_HZ[0] < frequencies) & (frequencies < BAND_HZ[1])


def correlate(signal: Signal, template: Signal) -> Signal:
    """The sum of signal[lag + n] * template[n], for every lag in `signal`."""
    points = 1 << (len(signal) + len(template)).bit_length()
    products = np.fft.rfft(signal.astype(float), points) * np.fft.rfft(template.astype(float), points).conj()
    return np.fft.irfft(products)[: len(signal)]


def best_match(signal: Signal, template: Signal) -> tuple[int, float]:
    """Where in `signal` the stretch most like `template` starts, and the size of their correlation."""
    sums = np.concatenate([[0], np.cumsum(signal.astype(float) ** 2)])
    energies = sums[len(template) :] - sums[: -len(template)] + 1e-9 * sums[-1]
    products = np.abs(correlate(signal, template)[: len(energies)])
    correlations = products / np.sqrt(energies * np.square(template, dtype=float).sum() + 1e-30)
    return int(correlations.argmax()), float(correlations.max())
