"""May & Gerkmann's classifier: for each band, two Gaussian mixtures over median-normalised AMS features.

Their likelihood ratio is fused with the noise tracker's view of the band, by a logistic regression over all
bands and the recent past. That is also the causal neighbourhood: a learned one, in place of the plus.
"""

import math

from rtmask.dsp.bands import band_mean
from rtmask.dsp.frame import BANDS, CORE_BINS, PADDED_BANDS
from rtmask.estimators.gmm.gaussians import COMPONENTS, log_likelihood, table_rows
from rtmask.estimators.interface import Estimator
from rtmask.features.ams import FEATURES
from rtmask.features.ams_stream import AMS_STREAM, HIGHEST_OVER_MEDIAN, STEADY_FEATURE, update_features
from rtmask.features.median import MEDIAN_STEPS
from rtmask.kernels.functions import clip, log, sigmoid
from rtmask.kernels.jit import inline
from rtmask.kernels.memory import Record, floats_at, layout, skip
from rtmask.kernels.simd import LANES, at, full, lanes, sqrt

CUES = ("likelihood_ratio", "presence", "posterior_snr", "level_over_median")
CUE_MEMORIES = (0.0, 0.6, 0.95, 0.99)  # Each cue as it is now, and smoothed over 30 ms, 0.3 s and 1.6 s.
CLEAR_RATIO_NATS = 4.0  # Beyond this, a ratio tells more about the mixtures' tails than about the unit.

_RATIO, _PRESENCE, _SNR, _LEVEL = range(len(CUES))
_CUE_ROWS = len(CUES) * len(CUE_MEMORIES)
_CUE_FLOATS = len(CUES) * PADDED_BANDS
_TABLE_FLOATS = table_rows(FEATURES) * COMPONENTS

MEMORY = layout(
    ams=AMS_STREAM,
    roots=("f4", (FEATURES, PADDED_BANDS)),  # The mixtures' input. Roots tame the tails at high SNRs.
    noise_share=("f4", CORE_BINS + LANES),
    cues=("f4", (len(CUES), PADDED_BANDS)),  # Each is scaled to about -1 to 1.
    context=("f4", (len(CUE_MEMORIES), len(CUES), PADDED_BANDS)),
)
WEIGHTS = layout(
    mixtures=("f4", (BANDS, 2, table_rows(FEATURES), COMPONENTS)),  # Of noise, then of speech.
    fusion=("f4", (_CUE_ROWS, BANDS, PADDED_BANDS)),  # From each band's context, to each band's log odds.
    bias=("f4", PADDED_BANDS),
)


@inline
def _classify(memory: Record, weights: Record) -> None:
    """ln p(x | speech) - ln p(x | noise), from a mixture of 16 Gaussians for each (May & Gerkmann, 2014)."""
    for i in lanes(FEATURES * PADDED_BANDS):
        memory.roots[i] = sqrt(memory.ams.features[i])
    for c in range(BANDS):
        x, tables = skip(memory.roots, c), skip(weights.mixtures, 2 * c * _TABLE_FLOATS)
        noise = log_likelihood(tables, x, PADDED_BANDS, FEATURES)
        speech = log_likelihood(skip(tables, _TABLE_FLOATS), x, PADDED_BANDS, FEATURES)
        memory.cues[_RATIO, c] = speech - noise


@inline
def _gather_cues(plan: Record, frame: Record, memory: Record) -> None:
    ratio, presence = skip(memory.cues, _RATIO * PADDED_BANDS), skip(memory.cues, _PRESENCE * PADDED_BANDS)
    snr, level = skip(memory.cues, _SNR * PADDED_BANDS), skip(memory.cues, _LEVEL * PADDED_BANDS)
    for k in lanes(CORE_BINS):
        memory.noise_share[k] = clip(frame.noise_power[k] / frame.power[k], 0, 1e12)
    band_mean(plan.bands, floats_at(frame.presence), floats_at(frame.power), presence)
    band_mean(plan.bands, floats_at(memory.noise_share), floats_at(frame.power), snr)
    for c in lanes(BANDS):
        ratio[c] = clip(ratio[c], -CLEAR_RATIO_NATS, CLEAR_RATIO_NATS) / 2
        presence[c] = 2 * clip(presence[c], 0, 1) - 1
        snr[c] = -0.5 * log(clip(snr[c], math.exp(-7), math.exp(2)))
        level[c] = 0.5 * log(clip(memory.ams.features[c] / STEADY_FEATURE, 1e-2, HIGHEST_OVER_MEDIAN))


@inline
def _fuse(frame: Record, memory: Record, weights: Record) -> None:
    for scale, keep in enumerate(CUE_MEMORIES):
        context = skip(memory.context, scale * _CUE_FLOATS)
        for i in lanes(_CUE_FLOATS):
            context[i] = memory.cues[i] + keep * (context[i] - memory.cues[i])
    low, high, values = weights.bias[at(0)], weights.bias[at(LANES)], floats_at(memory.context)
    for cue in range(_CUE_ROWS):
        low_part = high_part = full(0)
        for c in range(BANDS):
            value, place = values[cue * PADDED_BANDS + c], at((cue * BANDS + c) * PADDED_BANDS)
            low_part += value * weights.fusion[place]
            high_part += value * weights.fusion[place + LANES]
        low, high = low + low_part, high + high_part
    frame.band_probability[at(0)], frame.band_probability[at(LANES)] = sigmoid(low), sigmoid(high)


def estimate_gmm(plan: Record, frame: Record, memory: Record, weights: Record) -> None:
    update_features(memory.ams, floats_at(frame.waveform))
    _classify(memory, weights)
    _gather_cues(plan, frame, memory)
    # Below 16 kHz, the top bands are empty. The fusion counts on them, so the last full band speaks for them.
    full_bands = filled_bands = BANDS
    for c in range(BANDS):
        full_bands -= plan.bands.first_bin[c + 2] > plan.frame_samples // 2
        filled_bands -= plan.bands.first_bin[c] >= plan.frame_samples // 2
    for c in range(full_bands, BANDS):
        for cue in range(len(CUES)):
            memory.cues[cue, c] = memory.cues[cue, full_bands - 1]
    _fuse(frame, memory, weights)
    for c in range(filled_bands, BANDS):
        frame.band_probability[c] = 0


ESTIMATOR = Estimator(
    "gmm",
    estimate_gmm,
    MEMORY,
    WEIGHTS,
    settings={"median_steps": MEDIAN_STEPS, "cues": list(CUES), "cue_memories": list(CUE_MEMORIES)},
    reads_waveform=True,
    context_weight=0.0,
    future_weight=0.5,
)
