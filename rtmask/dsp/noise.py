"""The speech-presence-probability noise tracker of Gerkmann & Hendriks (2012), and our start-up for it."""

from rtmask.dsp.frame import BINS, PER_BIN, POWER_FLOOR
from rtmask.kernels.functions import copy, exp, log
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, floats_at, layout, skip
from rtmask.kernels.simd import LANES, Vector, full, lanes, maximum, minimum, where

PRIOR_SNR = 10 ** (15 / 10)  # xi, the SNR that speech is taken to have where it is present.
PRESENCE_MEMORY = 0.9
NOISE_MEMORY = 0.8
STAGNANT_PRESENCE = 0.99

GUESSED_FRAMES = 2  # The first frame is partly the zeros before the start.
START_UP_FRAMES = 48
VOWEL_FRAMES = 13
START_UP_MEMORY = 0.6
GUESS_BINS = 4
GEOMETRIC_BIAS = 1.78
MINIMUM_BIAS = 2.0  # Steady noise lies about this far above the minimum of its smoothed power.

TRACKER = layout(
    age_frames="i8",
    noise_power=PER_BIN,  # v
    mean_presence=PER_BIN,  # Pbar
    recent_power=PER_BIN,  # These three serve the start-up only.
    lowest_power=PER_BIN,
    padded_power=("f4", BINS + 2 * LANES),  # Between zeros, for reading a bin's neighbours.
)


@inline
def presence_probability(posterior_snr: Vector) -> Vector:
    return 1 / (1 + (1 + PRIOR_SNR) * exp(-PRIOR_SNR / (1 + PRIOR_SNR) * posterior_snr))


@kernel
def update_noise(tracker: Record, frame: Record, bins: int) -> None:
    """One step as published: from `frame.power`, the presence and the noise power in each bin."""
    for k in lanes(bins):
        power, noise_power = frame.power[k], tracker.noise_power[k]
        presence = presence_probability(power / noise_power)
        mean_presence = PRESENCE_MEMORY * tracker.mean_presence[k] + (1 - PRESENCE_MEMORY) * presence
        # Without this guard, a jump in the noise level would pass for speech for ever.
        presence = where(mean_presence > STAGNANT_PRESENCE, minimum(presence, STAGNANT_PRESENCE), presence)
        expected_noise = (1 - presence) * power + presence * noise_power
        tracker.noise_power[k] = NOISE_MEMORY * noise_power + (1 - NOISE_MEMORY) * expected_noise
        frame.presence[k], tracker.mean_presence[k] = presence, mean_presence


@kernel
def track_noise(tracker: Record, frame: Record, bins: int) -> None:
    """`update_noise` with a start-up that does not need the sound to begin with noise alone.

    The paper takes the first five frames for noise, which removes a first word. Here the first guess runs
    under the harmonics, and the estimate is then tied to a running minimum, which drops in the first dip
    that the speech makes.
    """
    frame.age_frames = tracker.age_frames = tracker.age_frames + 1
    if tracker.age_frames <= GUESSED_FRAMES:
        _first_guess(tracker, frame, bins)
    else:
        update_noise(tracker, frame, bins)
        if tracker.age_frames <= START_UP_FRAMES:
            _tie_to_minimum(tracker, frame, bins)
    copy(floats_at(tracker.noise_power), floats_at(frame.noise_power), bins)


@inline
def _padded_power(tracker: Record, frame: Record, bins: int) -> Floats:
    power = skip(tracker.padded_power, LANES)
    copy(floats_at(frame.power), power, bins)
    return power


@inline
def _nearby(power: Floats, k: Vector) -> Vector:
    return (power[k - 1] + power[k] + power[k + 1]) / 3


@kernel
def _tie_to_minimum(tracker: Record, frame: Record, bins: int) -> None:
    power = _padded_power(tracker, frame, bins)
    for k in lanes(bins):
        recent_power = START_UP_MEMORY * tracker.recent_power[k] + (1 - START_UP_MEMORY) * _nearby(power, k)
        lowest_power = minimum(tracker.lowest_power[k], recent_power)
        noise_power = minimum(tracker.noise_power[k], MINIMUM_BIAS * lowest_power)
        if tracker.age_frames > VOWEL_FRAMES:  # A tone that has outlasted a vowel is a hum.
            noise_power = maximum(noise_power, lowest_power)
        tracker.recent_power[k], tracker.lowest_power[k] = recent_power, lowest_power
        tracker.noise_power[k] = noise_power


@kernel
def _first_guess(tracker: Record, frame: Record, bins: int) -> None:
    power = _padded_power(tracker, frame, bins)
    for k in lanes(bins):
        frame.presence[k] = tracker.mean_presence[k] = full(0.5)
        tracker.recent_power[k] = tracker.lowest_power[k] = _nearby(power, k)
        # The geometric mean of noise lies 2.5 dB under its power; that of a vowel, far under its harmonics.
        log_sum, count = full(0), full(0)
        for step in range(-GUESS_BINS, GUESS_BINS + 1):
            exists = power[k + step] > 0
            log_sum += where(exists, log(power[k + step] + POWER_FLOOR), 0)
            count += where(exists, 1, 0)
        mean_root = exp(0.5 * log_sum / count)
        tracker.noise_power[k] = minimum(
            GEOMETRIC_BIAS * mean_root * mean_root, MINIMUM_BIAS * tracker.lowest_power[k]
        )
