"""From the estimator's probabilities to how much of each bin is removed, `lookahead` hops late."""

from rtmask.dsp.bands import bands_to_bins
from rtmask.dsp.frame import BANDS, CORE_BINS, POWER_FLOOR, UPPER_BAND_BINS, UPPER_BANDS
from rtmask.dsp.gain import GAIN_RULE, soft_gain
from rtmask.dsp.neighbourhood import ARM, plus_mean
from rtmask.dsp.state import frame_before
from rtmask.kernels.functions import copy
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, floats_at, record_at, row
from rtmask.kernels.simd import LANES, Vector, at, full, lanes, maximum, total, where

GLIDE_PER_STEP = 0.25
TREBLE_BINS = 4 * LANES  # 6 to 8 kHz speaks for what lies above it.
UPPER_NOISE_MARGIN = 1.5


@kernel
def smooth_probability(state: Record, plan: Record, estimator: Record) -> None:
    """The causal plus: two steps of 16 ms into the past, and `lookahead` hops into the future."""
    centre = frame_before(state, state.lookahead)
    past_frames = max(0, min(ARM, centre.age_frames - 1))
    for c in lanes(BANDS):
        past, future = full(0), full(0)
        for steps in range(1, past_frames + 1):
            past += frame_before(state, state.lookahead + steps * plan.hops_per_step).band_probability[c]
        for hops in range(state.lookahead):
            future += frame_before(state, hops).band_probability[c]
        state.time_sum[c] = estimator.context_weight * past + estimator.future_weight * future
    count = estimator.context_weight * past_frames + estimator.future_weight * state.lookahead
    mean = floats_at(state.probability)
    plus_mean(
        floats_at(centre.band_probability), floats_at(state.time_sum), count, estimator.context_weight, mean
    )


@inline
def _divide_odds(probability: Vector, odds: float) -> Vector:
    return probability / (probability + (1 - probability) * odds)


@kernel
def decide_gain(state: Record, plan: Record, estimator: Record) -> None:
    """Fill `state.removal` with 1 minus the gain of every bin up to the Nyquist frequency."""
    frame = frame_before(state, state.lookahead)
    band_mask, gain = floats_at(state.band_mask), floats_at(state.bin_mask)
    if frame.audible and not estimator.gives_gain:
        for c in lanes(BANDS):  # 0.5 at the tuned threshold, whatever that is.
            band_mask[c] = _divide_odds(state.probability[c], estimator.tuned_odds)
        bands_to_bins(plan.bands, band_mask, gain)
        previous = frame_before(state, state.lookahead + plan.hops_per_step)
        soft_gain(
            record_at(estimator.gain_rule, GAIN_RULE),
            state.gain_work,
            frame,
            previous,
            gain,
            plan.hops_per_step,
        )
    state.voice_probability = (
        frame_before(state, 0).voice_probability if estimator.gives_gain else frame.voice_probability
    )

    if state.binary:
        for c in lanes(BANDS):
            band_mask[c] = where(state.probability[c] > estimator.threshold, 1, 0)
        bands_to_bins(plan.bands, band_mask, gain)
    else:
        copy(floats_at(frame.gain), gain, CORE_BINS)
        if estimator.threshold_odds != 1:
            for k in lanes(CORE_BINS):
                gain[k] = _divide_odds(gain[k], estimator.threshold_odds)
        _extend_upwards(plan, frame, gain)
    _apply_floor(state, plan, gain)


@inline
def _extend_upwards(plan: Record, frame: Record, gain: Floats) -> None:
    """Above 8 kHz, pass what stands clear of the noise there, as far as the treble below it is speech."""
    passed, power = full(0), full(POWER_FLOOR)
    for k in lanes(TREBLE_BINS):
        treble = k + (min(CORE_BINS, plan.frame_samples // 2) - TREBLE_BINS)
        passed, power = passed + gain[treble] * frame.power[treble], power + frame.power[treble]
    upper = at(CORE_BINS)
    wiener = maximum(1 - UPPER_NOISE_MARGIN * frame.noise_power[upper] / frame.power[upper], 0)
    gain[upper] = total(passed) / total(power) * wiener


@inline
def _apply_floor(state: Record, plan: Record, gain: Floats) -> None:
    distance = state.gain_floor - state.gliding_floor
    state.gliding_floor += (
        distance * GLIDE_PER_STEP / plan.hops_per_step if abs(distance) > 1e-4 else distance
    )
    depth, removal = full(1 - state.gliding_floor), row(state.removal, 0)
    for k in lanes(CORE_BINS):
        removal[k] = depth * (1 - gain[k])
    for first in range(CORE_BINS, plan.frame_samples // 2 + 1, LANES):
        band = min((first - CORE_BINS) // UPPER_BAND_BINS, UPPER_BANDS - 1)
        removal[at(first)] = depth * (1 - full(gain[CORE_BINS + band]))
