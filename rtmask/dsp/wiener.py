"""Tempering a fitted gain by each bin's SNR alone.

A gain that is fitted to a loss hedges, and lets the noise swell with each word. A Wiener gain keeps the noise
even, but takes weak speech with it. Their geometric mean beats either. The constants were chosen on
validation data, by PESQ, STOI and judges of sound.
"""

import numpy as np

from rtmask.dsp.cues import VOICE, stretch_mean
from rtmask.dsp.frame import CORE_BINS, PER_CORE_BIN
from rtmask.kernels.functions import clip, log
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, layout, skip
from rtmask.kernels.simd import LANES, lanes, maximum, minimum, sqrt, where

# Rates and memories are for a step of 16 ms.
NOISE_FALL, NOISE_RISE, NOISE_RISE_IN_PAUSE = 0.2, 0.01, 0.07
STEEPEST_RISE = 30.0  # In clean speech the tracker leaps by far more.
SETTLING_FRAMES = 30
LOWEST_SNR, HIGHEST_SNR = 1e-3, 1e5

DECISION_MEMORY = 0.96  # alpha
SNR_SCALE = 0.42  # Allows for noise that stands above its floor.
LOWEST_PRIOR_SNR = 0.003
PAUSE_GAIN = 0.4
CLOSED_GAIN = 0.1  # Anything less is 0, so that what is left of the noise is even, and does not twinkle.
TEMPERED_ATTENUATION_DB = 20.0  # The default. Deeper scored lower in PESQ and DNSMOS.

# A voice this far above the noise hides it, and weak speech would be all that the gain removes.
HIDING_NEPERS, HIDDEN_NEPERS = 4.6, 9.2  # 20 and 40 dB, at the voice's peak.
VOICE_MEMORY = 0.8
# A recording may open in mid-word, with a first guess at the noise that is far too high.
OPENING_FRAMES, DOUBTFUL_FRAMES = 7, 90
UNSURE_VOICE, SURE_VOICE = 0.3, 0.55

SNR_OFFSET = 0.3  # With it, the mean log SNR of noise is about 0.
CLEAR_NEPERS, OPENING_NEPERS = 1.1, 0.85
CALM_NEPERS, WILDEST_NEPERS, RESTLESS_WEIGHT = 0.39, 1.5, 8.0
RESTLESS_RATE, RESTLESS_RATE_IN_PAUSE = 0.002, 0.005
AROUND_BINS = 4

WIENER = layout(
    muted="?",
    frames="i8",
    opening_voice="f4",
    recent_voice="f4",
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
    is_new = frame.age_frames <= SETTLING_FRAMES or frame.muted != memory.muted
    if is_new:
        rise = fall = np.float32(1)
    memory.muted, log_snr = frame.muted, skip(memory.log_snr, LANES)
    for k in lanes(CORE_BINS):
        tracked, steady = frame.noise_power[k], memory.noise_power[k]
        rate = where(tracked > steady, rise, fall)
        steady = (
            rate * (tracked if is_new else minimum(tracked, STEEPEST_RISE * steady)) + (1 - rate) * steady
        )
        memory.noise_power[k] = steady
        gamma = memory.posterior_snr[k] = clip(frame.power[k] / steady, LOWEST_SNR, HIGHEST_SNR)
        log_snr[k] = log(gamma + SNR_OFFSET)


@inline
def _ramp(value: float, at_zero: float, at_one: float) -> float:
    return min(max((value - at_zero) / (at_one - at_zero), 0), 1)


@inline
def _least_gain(memory: Record, voice_probability: float, speech_level: float) -> float:
    memory.frames += 1
    voice = memory.recent_voice = max(voice_probability, VOICE_MEMORY * memory.recent_voice, 1e-6)
    peak_snr = speech_level - np.log(np.float32(stretch_mean(memory.noise_power, VOICE) * VOICE[1]))
    if memory.frames <= OPENING_FRAMES:  # The second frame, which is the first whole one, starts the mean.
        memory.opening_voice += (voice_probability - memory.opening_voice) / max(memory.frames - 1, 1)
    opened_in_speech = _ramp(min(memory.opening_voice, voice), UNSURE_VOICE, SURE_VOICE)
    return max(
        _ramp(peak_snr, HIDING_NEPERS, HIDDEN_NEPERS) * voice,
        _ramp(memory.frames, DOUBTFUL_FRAMES, DOUBTFUL_FRAMES / 2) * opened_in_speech,
    )


@kernel
def temper_gain(memory: Record, voice_probability: float, speech_level: float, gain: Floats) -> None:
    """The root of the Wiener gain, on Ephraim & Malah's (1985) decision-directed SNR, lower in pauses."""
    least = np.float32(_least_gain(memory, voice_probability, speech_level))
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
        own = maximum((presence * sqrt(wiener) - CLOSED_GAIN) * (1 / (1 - CLOSED_GAIN)), least)
        gain[k] = sqrt(gain[k] * own + 1e-20)


@kernel
def pass_clear_sound(memory: Record, frame: Record, voice_probability: float, gain: Floats) -> None:
    """Open the gain at once where 300 Hz stand clear of the noise, the clearer the more it fluctuates.

    A whisper or a word's first consonant has no harmonics, and nothing else tells it from a gust.
    """
    rate = np.float32(RESTLESS_RATE + RESTLESS_RATE_IN_PAUSE * (1 - voice_probability) ** 2)
    if frame.age_frames < SETTLING_FRAMES:
        rate += np.float32(1 / (frame.age_frames + 1))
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
        gain[k] = maximum(gain[k], minimum(clearness * (1 / OPENING_NEPERS), 1))
