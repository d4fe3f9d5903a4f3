"""A gain from each bin's SNR alone: spp's whole gain, and for every soft gain a floor under what is clear.

Its constants were chosen on validation data, by PESQ and by judges of sound. Gains that were fitted to a loss
scored lower with those judges: they hedge, and so let the noise swell with each word.
"""

import numpy as np

from rtmask.dsp.frame import CORE_BINS, PER_CORE_BIN
from rtmask.kernels.functions import clip, log
from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Floats, Record, layout, skip
from rtmask.kernels.simd import LANES, lanes, maximum, minimum, sqrt, where

# Rates and memories are for a step of 16 ms.
NOISE_FALL, NOISE_RISE, NOISE_RISE_IN_PAUSE = 0.2, 0.01, 0.1
SETTLING_FRAMES = 30
LOWEST_SNR, HIGHEST_SNR = 1e-3, 1e5

DECISION_MEMORY = 0.98  # alpha
SNR_SCALE = 0.4  # Allows for noise that stands above its floor.
LOWEST_PRIOR_SNR = 0.003
PAUSE_GAIN = 0.3
CLOSED_GAIN = 0.1  # Anything less is 0, so that what is left of the noise is even, and does not twinkle.
WIENER_ATTENUATION_DB = 20.0  # The default. Deeper scored lower in PESQ and DNSMOS.

SNR_OFFSET = 0.3  # With it, the mean log SNR of noise is about 0.
CLEAR_NEPERS = 0.8
CALM_NEPERS, WILDEST_NEPERS, RESTLESS_WEIGHT = 0.4, 1.5, 8.0
RESTLESS_RATE, RESTLESS_RATE_IN_PAUSE = 0.002, 0.015
AROUND_BINS = 4

WIENER = layout(
    muted="?",
    noise_power=PER_CORE_BIN,
    posterior_snr=PER_CORE_BIN,  # gamma
    log_snr=("f4", CORE_BINS + 2 * LANES),  # Between zeros, for reading a bin's neighbours.
    speech_snr=PER_CORE_BIN,
    restlessness=PER_CORE_BIN,
)


@kernel
def measure_snr(memory: Record, frame: Record, voice_probability: float) -> None:
    """The tracker takes in weak speech, so the SNR is over a steadier noise that rises only in pauses."""
    rise, fall = (
        np.float32(NOISE_RISE + NOISE_RISE_IN_PAUSE * (1 - voice_probability) ** 2),
        np.float32(NOISE_FALL),
    )
    if frame.age_frames <= SETTLING_FRAMES or frame.muted != memory.muted:
        rise = fall = np.float32(1)
    memory.muted, log_snr = frame.muted, skip(memory.log_snr, LANES)
    for k in lanes(CORE_BINS):
        tracked, steady = frame.noise_power[k], memory.noise_power[k]
        rate = where(tracked > steady, rise, fall)
        steady = memory.noise_power[k] = rate * tracked + (1 - rate) * steady
        gamma = memory.posterior_snr[k] = clip(frame.power[k] / steady, LOWEST_SNR, HIGHEST_SNR)
        log_snr[k] = log(gamma + SNR_OFFSET)


@kernel
def wiener_gain(memory: Record, voice_probability: float, gain: Floats) -> None:
    """The root of the Wiener gain, on Ephraim & Malah's (1985) decision-directed SNR, lowered in pauses."""
    presence = np.float32(PAUSE_GAIN + (1 - PAUSE_GAIN) * np.sqrt(voice_probability))
    for k in lanes(CORE_BINS):
        gamma = SNR_SCALE * memory.posterior_snr[k]
        xi = (
            DECISION_MEMORY * memory.speech_snr[k]
            + (1 - DECISION_MEMORY) * maximum(gamma - 1, 0)
            + LOWEST_PRIOR_SNR
        )
        wiener = xi / (1 + xi)
        memory.speech_snr[k] = wiener * wiener * gamma
        gain[k] = maximum(presence * sqrt(wiener) - CLOSED_GAIN, 0) * (1 / (1 - CLOSED_GAIN))


@kernel
def pass_clear_sound(
    memory: Record, frame: Record, voice_probability: float, slope: float, gain: Floats
) -> None:
    """Open the gain at once where 300 Hz stand clear of the noise, the clearer the more it fluctuates.

    A whisper or a word's first consonant has no harmonics, and nothing else tells it from a gust.
    """
    rate = np.float32(RESTLESS_RATE + RESTLESS_RATE_IN_PAUSE * (1 - voice_probability) ** 2)
    log_snr, is_old = skip(memory.log_snr, LANES), np.float32(frame.age_frames > 1)
    for k in lanes(CORE_BINS):
        around = log_snr[k]
        for step in range(1, AROUND_BINS + 1):
            around += log_snr[k - step] + log_snr[k + step]
        around *= 1 / (2 * AROUND_BINS + 1)
        restlessness = memory.restlessness[k] * is_old
        restlessness = memory.restlessness[k] = restlessness + rate * (
            minimum(abs(around), WILDEST_NEPERS) - restlessness
        )
        clearness = around - CLEAR_NEPERS - RESTLESS_WEIGHT * maximum(restlessness - CALM_NEPERS, 0)
        gain[k] = maximum(gain[k], minimum(slope * clearness, 1))
