"""The speech-presence-probability noise tracker of Gerkmann & Hendriks (2012), and our start-up for it."""

from rtmask.dsp.frame import BINS, POWER_FLOOR
from rtmask.kernels.functions import exp, log
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Record
from rtmask.kernels.simd import Vector, full, lanes, maximum, minimum, where

PRIOR_SNR = 10 ** (15 / 10)  # xi, the SNR that speech is taken to have where it is present.
PRESENCE_MEMORY = 0.9
NOISE_MEMORY = 0.8
STAGNANT_PRESENCE = 0.99

START_UP_FRAMES = 48
VOWEL_FRAMES = 13
START_UP_MEMORY = 0.6
GUESS_BINS = 4
GEOMETRIC_BIAS = 1.78
MINIMUM_BIAS = 2.0  # Steady noise lies about this far above the minimum of its smoothed power.


@inline
def presence_probability(posterior_snr: Vector) -> Vector:
    return 1 / (1 + (1 + PRIOR_SNR) * exp(-PRIOR_SNR / (1 + PRIOR_SNR) * posterior_snr))


@kernel
def update_noise(frame: Record, previous: Record) -> None:
    """One step as published: from `frame.power`, the presence and the noise power in each bin."""
    for k in lanes(BINS):
        power, noise_power = frame.power[k], previous.noise_power[k]
        presence = presence_probability(power / noise_power)
        mean_presence = PRESENCE_MEMORY * previous.mean_presence[k] + (1 - PRESENCE_MEMORY) * presence
        # Without this guard, a jump in the noise level would pass for speech for ever.
        presence = where(mean_presence > STAGNANT_PRESENCE, minimum(presence, STAGNANT_PRESENCE), presence)
        expected_noise = (1 - presence) * power + presence * noise_power
        frame.noise_power[k] = NOISE_MEMORY * noise_power + (1 - NOISE_MEMORY) * expected_noise
        frame.presence[k], frame.mean_presence[k] = presence, mean_presence


@kernel
def track_noise(frame: Record, previous: Record) -> None:
    """`update_noise` with a start-up that does not need the sound to begin with noise alone.

    The paper takes the first five frames for noise, which removes a first word. Here the first guess runs
    under the harmonics, and the estimate is then tied to a running minimum, which drops in the first dip
    that the speech makes.
    """
    if frame.age_frames <= 2:  # The first frame is partly the zeros before the start.
        _first_guess(frame)
        return
    update_noise(frame, previous)
    if frame.age_frames > START_UP_FRAMES:
        return
    for k in lanes(BINS):
        recent_power = START_UP_MEMORY * previous.recent_power[k] + (1 - START_UP_MEMORY) * _nearby_power(
            frame, k
        )
        lowest_power = minimum(previous.lowest_power[k], recent_power)
        noise_power = minimum(frame.noise_power[k], MINIMUM_BIAS * lowest_power)
        if frame.age_frames > VOWEL_FRAMES:  # A tone that has outlasted a vowel is a hum.
            noise_power = maximum(noise_power, lowest_power)
        frame.recent_power[k], frame.lowest_power[k], frame.noise_power[k] = (
            recent_power,
            lowest_power,
            noise_power,
        )


@inline
def _nearby_power(frame: Record, k: Vector) -> Vector:
    return (frame.power[k - 1] + frame.power[k] + frame.power[k + 1]) / 3


@kernel
def _first_guess(frame: Record) -> None:
    for k in lanes(BINS):
        frame.presence[k] = frame.mean_presence[k] = full(0.5)
        frame.recent_power[k] = frame.lowest_power[k] = _nearby_power(frame, k)
        # The geometric mean of noise lies 2.5 dB under its power; that of a vowel, far under its harmonics.
        log_sum, count = full(0), full(0)
        for step in range(-GUESS_BINS, GUESS_BINS + 1):
            exists = frame.power[k + step] > 0
            log_sum += where(exists, log(frame.power[k + step] + POWER_FLOOR), 0)
            count += where(exists, 1, 0)
        mean_root = exp(0.5 * log_sum / count)
        frame.noise_power[k] = minimum(
            GEOMETRIC_BIAS * mean_root * mean_root, MINIMUM_BIAS * frame.lowest_power[k]
        )
