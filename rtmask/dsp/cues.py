"""What the soft gain reads: ten cues for each bin, and 24 for the whole frame. None depends on the level.

Each is scaled to about unit size. Their order and their scales are part of a model file's format.
"""

import numpy as np

from rtmask.dsp.frame import CORE_BINS, PER_CORE_BIN, POWER_FLOOR
from rtmask.dsp.noise import GUESSED_FRAMES, START_UP_FRAMES
from rtmask.kernels.functions import clip, log
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, layout, skip
from rtmask.kernels.simd import LANES, Vector, full, lanes, maximum, total

BIN_CUES = layout(
    posterior_snr=PER_CORE_BIN,  # gamma
    nearby_snr=PER_CORE_BIN,  # Of the two bins beside it.
    surrounding_snr=PER_CORE_BIN,  # Of 400 Hz around it, over 30 ms.
    prior_snr=PER_CORE_BIN,  # xi, by Ephraim & Malah's (1985) decision-directed rule.
    lasting_snr=PER_CORE_BIN,
    loudness=PER_CORE_BIN,  # Against the speech's level.
    novelty=PER_CORE_BIN,  # Against the bin's level in the pauses.
    restlessness=PER_CORE_BIN,  # How much it fluctuates in the pauses.
    mask=PER_CORE_BIN,
    frequency=PER_CORE_BIN,
)
FRAME_CUES = np.dtype(
    [
        (name, "f4")
        for name in (
            *("low_snr", "middle_snr", "high_snr", "ripple", "kept_ripple", "speech_energy", "mask"),
            *("recent_low_snr", "recent_middle_snr", "recent_kept_ripple", "recent_speech_energy"),
            *("lasting_snr", "noise_loudness", "low_novelty", "middle_novelty", "restlessness"),
            *("bass_loudness", "lower_loudness", "upper_loudness", "high_loudness"),
            *("youth", "start_up", "short_delay", "one"),
        )
    ]
)

_PADDED = ("f4", CORE_BINS + 2 * LANES)  # Zeros on either side, for the cues that read a bin's neighbours.
CUE_MEMORY = layout(
    voice_probability="f4",
    log_speech_energy="f4",
    speech_level="f4",
    frame_cues=FRAME_CUES,
    log_snr=_PADDED,
    peaks=("f4", 3 * LANES),
    speech_snr=PER_CORE_BIN,
    surrounding_snr=PER_CORE_BIN,
    lasting_snr=PER_CORE_BIN,
    pause_log_power=PER_CORE_BIN,
    pause_snr=PER_CORE_BIN,
)

# Stretches of the spectrum, as (first bin, bins).
LOW, MIDDLE, HIGH = (4, 32), (36, 80), (128, 128)  # From 125 Hz, 1.1 kHz and 4 kHz.
VOICE = (4, 112)  # The first two together.
BASS, LOWER, UPPER = (4, 16), (20, 32), (52, 64)  # The same, in three.
HARMONICS = (4, 3 * LANES)  # To 1.6 kHz.

# Memories are the share that is kept after a step of 16 ms.
DECISION_MEMORY = 0.85  # alpha
SNR_MEMORY, RIPPLE_MEMORY, ENERGY_MEMORY, LASTING_MEMORY = 0.5, 0.8, 0.9, 0.98
PAUSE_RATE = 0.06
LEVEL_FALL = 0.015  # The speech level, a peak in nepers of power, falls by 4 dB/s...
LEVEL_RISE = 1.5  # ...and climbs no faster than this, so that a bang is soon forgotten.

SCALE = 0.25  # Brings logarithms of power to about unit size.
LOWEST_POSTERIOR_SNR, HIGHEST_POSTERIOR_SNR, LOWEST_PRIOR_SNR = 0.02, 1e5, 0.003
CHANCE_LOG_SNR, LEAST_EXCESS = 0.2, 0.001  # Scaled. Noise alone reaches the first; the second bars denormals.
QUIETEST_BIN_NEPERS, LOUDEST_BIN_NEPERS, QUIETEST_FRAME_NEPERS = -20, 4, -16
LEAST_NOVELTY_NEPERS, MOST_NOVELTY_NEPERS = -6, 12
FULL_RIPPLE, FULL_KEPT_RIPPLE = 16, 12  # About those of a clear vowel.
YOUTH_FRAMES = 4
_LOG_FREQUENCY = np.log((np.arange(CORE_BINS, dtype=np.float32) + 2) / 32)  # Over 1 kHz.


@kernel
def measure_cues(memory: Record, frame: Record, hops_per_step: int, cues: Record) -> None:
    """Fill `memory.frame_cues` and the BIN_CUES record `cues`, whose `mask` comes in as a probability."""
    _measure_snr(memory, frame, cues)
    _measure_bins(memory, frame, cues)
    _measure_frame(memory, frame, hops_per_step, cues)


@inline
def _measure_snr(memory: Record, frame: Record, cues: Record) -> None:
    """The posterior SNR gamma, the prior SNR xi, and the level of the speech that they leave."""
    speech_energy, log_snr = full(POWER_FLOOR), skip(memory.log_snr, LANES)
    for k in lanes(CORE_BINS):
        gamma = clip(frame.power[k] / frame.noise_power[k], LOWEST_POSTERIOR_SNR, HIGHEST_POSTERIOR_SNR)
        xi = DECISION_MEMORY * memory.speech_snr[k] + (1 - DECISION_MEMORY) * maximum(gamma - 1, 0)
        xi += LOWEST_PRIOR_SNR
        wiener = xi / (1 + xi)
        memory.speech_snr[k] = wiener * wiener * gamma
        log_snr[k], cues.prior_snr[k] = SCALE * log(gamma), SCALE * log(xi)
        speech_energy += wiener * wiener * frame.power[k]
    memory.log_speech_energy = energy = np.log(total(speech_energy))
    level = max(memory.speech_level - LEVEL_FALL, min(energy, memory.speech_level + LEVEL_RISE))
    memory.speech_level = level if frame.age_frames > GUESSED_FRAMES else energy


@inline
def _smooth(before: Vector, now: Vector, kept: float) -> Vector:
    return now + kept * (before - now)


@inline
def _measure_bins(memory: Record, frame: Record, cues: Record) -> None:
    snr, speech_level = skip(memory.log_snr, LANES), memory.speech_level
    is_old = np.float32(frame.age_frames > 1)
    pause_rate = np.float32(max(PAUSE_RATE * (1 - memory.voice_probability) ** 2, 1 / frame.age_frames**2))
    for k in lanes(CORE_BINS):
        nearby = (snr[k - 1] + snr[k + 1]) * 0.5
        around = snr[k - 6] + snr[k - 4] + snr[k - 2] + snr[k] + snr[k + 2] + snr[k + 4] + snr[k + 6]
        surrounding = _smooth(memory.surrounding_snr[k], around * (1 / 7), SNR_MEMORY)
        excess = maximum(0.5 * (nearby + snr[k]) - CHANCE_LOG_SNR, LEAST_EXCESS)
        lasting = _smooth(memory.lasting_snr[k] * is_old, excess, LASTING_MEMORY)
        memory.surrounding_snr[k], memory.lasting_snr[k] = surrounding, lasting
        cues.posterior_snr[k], cues.nearby_snr[k] = snr[k], nearby
        cues.surrounding_snr[k], cues.lasting_snr[k] = 2 * surrounding, 3 * lasting

        log_power = log(frame.power[k])
        cues.loudness[k] = SCALE * clip(log_power - speech_level, QUIETEST_BIN_NEPERS, LOUDEST_BIN_NEPERS) + 2
        # The tracker follows the floor of a fluctuating noise. These two follow its body, between the words.
        pause_log_power = _smooth(log_power, memory.pause_log_power[k], pause_rate)
        pause_snr = _smooth(abs(nearby), memory.pause_snr[k], pause_rate)
        memory.pause_log_power[k], memory.pause_snr[k] = pause_log_power, pause_snr
        cues.novelty[k] = SCALE * clip(log_power - pause_log_power, LEAST_NOVELTY_NEPERS, MOST_NOVELTY_NEPERS)
        cues.restlessness[k] = 3 * pause_snr - 1
        cues.mask[k], cues.frequency[k] = 2 * cues.mask[k] - 1, _LOG_FREQUENCY[k]


@inline
def stretch_mean(values: Floats, stretch: tuple[int, int]) -> float:
    summed = full(0)
    for k in lanes(stretch[1]):
        summed += values[k + stretch[0]]
    return total(summed) * np.float32(1 / stretch[1])


@inline
def _measure_frame(memory: Record, frame: Record, hops_per_step: int, bins: Record) -> None:
    """A voice has harmonics that stay in place from frame to frame. Clicks and gusts have none."""
    ripple, kept_ripple, snr = full(0), full(0), skip(memory.log_snr, LANES + HARMONICS[0])
    for k in lanes(HARMONICS[1]):
        peak = snr[k] - 0.5 * (snr[k - 2] + snr[k + 2])
        ripple += peak * peak
        kept_ripple += peak * memory.peaks[k]
        memory.peaks[k] = peak

    cues, snr, loudness = memory.frame_cues, bins.posterior_snr, bins.loudness
    cues.low_snr, cues.middle_snr, cues.high_snr = (
        2 * stretch_mean(snr, LOW),
        2 * stretch_mean(snr, MIDDLE),
        2 * stretch_mean(snr, HIGH),
    )
    cues.ripple, cues.kept_ripple = total(ripple) / FULL_RIPPLE, total(kept_ripple) / FULL_KEPT_RIPPLE
    cues.speech_energy = (
        SCALE * max(memory.log_speech_energy - memory.speech_level, QUIETEST_FRAME_NEPERS) + 1
    )
    cues.recent_low_snr = _smooth(cues.recent_low_snr, cues.low_snr, SNR_MEMORY)
    cues.recent_middle_snr = _smooth(cues.recent_middle_snr, cues.middle_snr, SNR_MEMORY)
    cues.recent_kept_ripple = _smooth(cues.recent_kept_ripple, cues.kept_ripple, RIPPLE_MEMORY)
    cues.recent_speech_energy = _smooth(cues.recent_speech_energy, cues.speech_energy, ENERGY_MEMORY)
    cues.mask, cues.lasting_snr = stretch_mean(bins.mask, VOICE), stretch_mean(bins.lasting_snr, VOICE)
    cues.noise_loudness = stretch_mean(loudness, VOICE) - stretch_mean(snr, VOICE)
    cues.low_novelty, cues.middle_novelty = (
        2 * stretch_mean(bins.novelty, LOW),
        2 * stretch_mean(bins.novelty, MIDDLE),
    )
    cues.restlessness = stretch_mean(bins.restlessness, VOICE)
    cues.bass_loudness, cues.lower_loudness = stretch_mean(loudness, BASS), stretch_mean(loudness, LOWER)
    cues.upper_loudness, cues.high_loudness = stretch_mean(loudness, UPPER), stretch_mean(loudness, HIGH)
    cues.youth = 2 * YOUTH_FRAMES / (frame.age_frames + YOUTH_FRAMES)
    cues.start_up = max(0, 1 - frame.age_frames / START_UP_FRAMES)
    cues.short_delay, cues.one = 1 - 1 / hops_per_step, 1
