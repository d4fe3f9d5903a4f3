"""The speech-presence-probability noise tracker of Gerkmann & Hendriks (2012), and our start-up for it."""

from rtmask.dsp.frame import PER_BIN, POWER_FLOOR
from rtmask.dsp.minimum import MINIMUM, MINIMUM_BIAS, follow_minimum, newest_power
from rtmask.kernels.functions import exp, log
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Record, floats_at, layout
from rtmask.kernels.simd import Vector, full, lanes, maximum, minimum, where

PRIOR_SNR = 10 ** (15 / 10)  # xi, the SNR that speech is taken to have where it is present.
PRESENCE_MEMORY = 0.9
NOISE_MEMORY = 0.8
STAGNANT_PRESENCE = 0.99

GUESSED_FRAMES = 2  # The first frame is partly the zeros before the start.
START_UP_FRAMES = 48
VOWEL_FRAMES = 13
GUESS_BINS = 4
GEOMETRIC_BIAS = 1.78

TRACKER = layout(
    age_frames="i8",
    noise_power=PER_BIN,  # v
    mean_presence=PER_BIN,  # Pbar
    start_up=MINIMUM,
)


@inline
def presence_probability(posterior_snr: Vector) -> Vector:
    return 1 / (1 + (1 + PRIOR_SNR) * exp(-PRIOR_SNR / (1 + PRIOR_SNR) * posterior_snr))


@kernel
def update_noise(tracker: Record, frame: Record, bins: int, noise_memory: float) -> None:
    """One step as published: from `frame.power`, the presence and the noise power in each bin."""
    for k in lanes(bins):
        power, noise_power = frame.power[k], tracker.noise_power[k]
        presence = presence_probability(power / noise_power)  # Eq. 18
        # Eqs. 23 and 24. Without this guard, a jump in the noise level would pass for speech for ever.
        mean_presence = PRESENCE_MEMORY * tracker.mean_presence[k] + (1 - PRESENCE_MEMORY) * presence
        presence = where(mean_presence > STAGNANT_PRESENCE, minimum(presence, STAGNANT_PRESENCE), presence)
        expected_noise = (1 - presence) * power + presence * noise_power  # Eq. 22
        tracker.noise_power[k] = noise_memory * noise_power + (1 - noise_memory) * expected_noise  # Eq. 8
        frame.presence[k], tracker.mean_presence[k] = presence, mean_presence


@kernel
def track_noise(tracker: Record, frame: Record, bins: int, frozen: bool) -> None:
    """`update_noise` with a start-up that does not need the sound to begin with noise alone.

    The paper takes the first five frames for noise, which removes a first word. Here the first guess runs
    under the harmonics, and the estimate is then tied to a running minimum, which drops in the first dip
    that the speech makes.
    """
    tracker.age_frames += 1
    if tracker.age_frames <= GUESSED_FRAMES:
        _first_guess(tracker, frame, bins)
        return
    update_noise(tracker, frame, bins, 1.0 if frozen else NOISE_MEMORY)
    if tracker.age_frames > START_UP_FRAMES or frozen:
        return
    follow_minimum(tracker.start_up, floats_at(frame.power), bins)
    for k in lanes(bins):
        lowest_power = tracker.start_up.lowest_power[k]
        noise_power = minimum(tracker.noise_power[k], MINIMUM_BIAS * lowest_power)
        if (
            tracker.age_frames > VOWEL_FRAMES
        ):  # What has outlasted a vowel is noise, unless it is a held note.
            noise_power = maximum(noise_power, lowest_power)
        tracker.noise_power[k] = noise_power


@kernel
def _first_guess(tracker: Record, frame: Record, bins: int) -> None:
    tracker.start_up.frames = 0
    follow_minimum(tracker.start_up, floats_at(frame.power), bins)
    power = newest_power(tracker.start_up)
    for k in lanes(bins):
        frame.presence[k] = tracker.mean_presence[k] = full(0.5)
        # The geometric mean of noise lies 2.5 dB under its power; that of a vowel, far under its harmonics.
        log_sum, count = full(0), full(0)
        for step in range(-GUESS_BINS, GUESS_BINS + 1):
            exists = power[k + step] > 0
            log_sum += where(exists, log(power[k + step] + POWER_FLOOR), 0)
            count += where(exists, 1, 0)
        mean_root = exp(0.5 * log_sum / count)
        tracker.noise_power[k] = minimum(
            GEOMETRIC_BIAS * mean_root * mean_root, MINIMUM_BIAS * tracker.start_up.lowest_power[k]
        )
