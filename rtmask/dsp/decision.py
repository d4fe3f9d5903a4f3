"""From the estimator's answers to how much of each channel's bins is removed, `lookahead` hops late."""

from rtmask.dsp.bands import bands_to_bins
from rtmask.dsp.frame import BANDS, CORE_BINS
from rtmask.dsp.gain import GAIN_RULE, soft_gain
from rtmask.dsp.keypad import pass_keypad_tones
from rtmask.dsp.neighbourhood import smooth_probability
from rtmask.dsp.state import frame_of, group_of, oldest_slot, sequence_of
from rtmask.dsp.stereo import power_ratios, share_gain
from rtmask.dsp.stft import spectrum_of
from rtmask.dsp.upper_band import extend_gain
from rtmask.dsp.wiener import CLOSED_GAIN
from rtmask.kernels.functions import copy
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, floats_at, record_at, row
from rtmask.kernels.simd import LANES, Vector, at, full, lanes, maximum, minimum, total, where

GLIDE_PER_STEP = 0.25
SETTLED_FLOOR = 1e-4


@kernel
def decide(state: Record, plan: Record, estimator: Record) -> None:
    """Fill each channel's row of `state.removal`, up to the Nyquist frequency, and the state's results."""
    voice_probability = 0.0
    for group in range(state.groups):
        neighbourhood = group_of(state, group).neighbourhood
        smooth_probability(neighbourhood, estimator, state.hops_per_step, state.lookahead)
        for c in lanes(BANDS):
            state.probability[c] = maximum(
                neighbourhood.probability[c], state.probability[c] if group else full(0)
            )
        if frame_of(state, group, oldest_slot(state)).audible:
            voice_probability = max(voice_probability, _decide_gain(state, plan, estimator, group))
        else:
            for k in lanes(plan.bins):
                group_of(state, group).gain[k] = full(0)
    if estimator.gives_gain:  # Its own needs no lookahead, so the newest is there.
        voice_probability = 0.0
        for group in range(state.groups):
            voice_probability = max(
                voice_probability, frame_of(state, group, state.newest_slot).voice_probability
            )
    state.voice_probability = voice_probability
    if state.groups > 1 and not state.binary:
        _keep_image(state, plan)

    distance = state.gain_floor - state.gliding_floor
    state.gliding_floor += (
        distance * GLIDE_PER_STEP / state.hops_per_step if abs(distance) > SETTLED_FLOOR else distance
    )
    depth = scale = 1 - state.gliding_floor
    if not (estimator.gives_gain or state.binary) and record_at(estimator.gain_rule, GAIN_RULE).tempered:
        scale = max(depth, 1 - CLOSED_GAIN)  # It was tuned to that floor. A higher one only cuts it off.
    for channel in range(state.channels):
        gain = floats_at(group_of(state, channel if state.groups > 1 else 0).gain)
        _fill_removal(plan, gain, scale, depth, row(state.removal, channel))


@inline
def _divide_odds(probability: Vector, odds: float) -> Vector:
    return probability / (probability + (1 - probability) * odds)


@inline
def _decide_gain(state: Record, plan: Record, estimator: Record, group: int) -> float:
    """Fill the group's gain. Returns the probability that its frame holds a voice."""
    frame, sequence = (
        frame_of(state, group, oldest_slot(state)),
        sequence_of(state, group, state.hops - state.lookahead),
    )
    probability, gain = (
        group_of(state, group).neighbourhood.probability,
        floats_at(group_of(state, group).gain),
    )
    band_mask = floats_at(state.band_mask)
    if estimator.gives_gain:
        decided_bins, voice_probability = (
            min(max(frame.gain_bins, CORE_BINS), plan.bins),
            frame.voice_probability,
        )
        copy(floats_at(frame.gain), gain, decided_bins)
    else:
        for c in lanes(BANDS):  # 0.5 at the tuned threshold, whatever that is.
            band_mask[c] = _divide_odds(probability[c], estimator.tuned_odds)
        bands_to_bins(plan.bands, band_mask, floats_at(state.gain_work.bin_cues.mask))
        rule = record_at(estimator.gain_rule, GAIN_RULE)
        voice_probability = soft_gain(rule, sequence.gain, state.gain_work, frame, state.hops_per_step, gain)
        decided_bins = CORE_BINS

    if state.binary:
        for c in lanes(BANDS):
            band_mask[c] = where(probability[c] > estimator.threshold, 1, 0)
        for k in lanes(plan.bins):
            gain[k] = full(band_mask[BANDS - 1])
        bands_to_bins(plan.bands, band_mask, gain)
    else:
        if estimator.threshold_odds != 1:
            for k in lanes(decided_bins):
                gain[k] = _divide_odds(gain[k], estimator.threshold_odds)
        if decided_bins < plan.bins:
            extend_gain(sequence.upper_band, frame, voice_probability, decided_bins, plan.bins, gain)
    pass_keypad_tones(sequence.keypad, plan, frame, gain)
    return voice_probability


@inline
def _keep_image(state: Record, plan: Record) -> None:
    slot, memory = oldest_slot(state), sequence_of(state, 0, state.hops - state.lookahead).stereo
    left, right = frame_of(state, 0, slot), frame_of(state, 1, slot)
    if left.audible and right.audible:
        gains = floats_at(group_of(state, 0).gain), floats_at(group_of(state, 1).gain)
        ratios = power_ratios(memory, plan, spectrum_of(state, 0, slot), spectrum_of(state, 1, slot), *gains)
        share_gain(ratios, left, right, *gains)


@inline
def _fill_removal(plan: Record, gain: Floats, scale: float, depth: float, removal: Floats) -> None:
    """The Nyquist bin, and all above 24 kHz, follow the highest bins that were decided."""
    for k in lanes(plan.bins):
        removal[k] = minimum(scale * (1 - gain[k]), depth)
    highest = full(total(removal[at(plan.bins - LANES)]) / LANES)
    for first in range(plan.bins, plan.frame_samples // 2 + 1, LANES):
        removal[at(first)] = highest
