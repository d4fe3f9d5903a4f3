"""The network for `voices="nearest"`: the same layers, and a memory of the caller beside them.

LSTMs that learn from clips of 2 s forget a talker in a few more, and the running level sinks to whoever goes
on talking. So what the network has kept as a voice is averaged here, and handed back among its features.
Whether a voice is the caller's is still the network's decision.
"""

import dataclasses

import numpy as np

from rtmask.dsp.frame import BANDS, CORE_BINS, FRAMES_PER_SECOND, POWER_FLOOR
from rtmask.estimators import net
from rtmask.estimators.net.bands import NET_BANDS
from rtmask.estimators.net.features import EDGE_BANDS, LOG_SCALE, update_features
from rtmask.estimators.net.forward import decide_core
from rtmask.estimators.net.upper import decide_upper_band
from rtmask.kernels.functions import log
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, layout
from rtmask.kernels.simd import full, lanes, minimum, total

# The window's feature is the same in every band, so three bands in four can lend its place to the memory.
WINDOW_FEATURE = 4
GROUP_BANDS = 4
GROUPS = NET_BANDS // GROUP_BANDS
NEARNESS_OUTPUT = BANDS + 1  # After the voice probability: how little reverberation the voice has.

MEAN_FRAMES = 250  # Of the caller's speech: 4 s.
DOUBT_FRAMES = 40  # The mean starts as if after this much silence, so that one bang is not a loud caller.
MOST_RISE = 20  # After as much speech, a frame counts for no more than this many times the mean.
# A caller who has walked away sounds like a bystander, and must not be shut out for good.
HOLD_FRAMES = 25 * FRAMES_PER_SECOND
FADE_PER_FRAME = 10 ** (-1 / 10 / FRAMES_PER_SECOND)  # 1 dB a second.
ABSENCE_KEPT = 0.9  # By each frame of the caller's. A word ends an absence, and a stray frame does not.
RELATIVE_FLOOR = 1e-4

CALLER = layout(
    heard_frames="f4",
    absent_frames="f4",
    nearness="f4",
    power=("f4", GROUPS),
    kept_power=("f4", GROUPS),
    log_power=("f4", GROUPS),
)
MEMORY = layout(net=net.ESTIMATOR.memory, caller=CALLER)


@kernel
def recall_caller(caller: Record, inputs: Record) -> None:
    """Add the features: the caller's spectrum, this frame's power over theirs, and their nearness."""
    scale, heard, known = full(1 / inputs.level**2), full(0), full(0)
    for b in lanes(NET_BANDS):
        heard += minimum(inputs.power[b] * scale, 1e5) / NET_BANDS
    for g in lanes(GROUPS):
        power = minimum(caller.power[g] * scale, 1e5) + RELATIVE_FLOOR
        caller.log_power[g] = LOG_SCALE * log(power) + 1
        known += power / GROUPS
    over_caller = 2 * LOG_SCALE * np.log(min(total(heard) / total(known), 100) + RELATIVE_FLOOR) + 1
    for g in range(GROUPS):
        first = EDGE_BANDS + g * GROUP_BANDS
        inputs.features[first + 1, WINDOW_FEATURE] = caller.log_power[g]
        inputs.features[first + 2, WINDOW_FEATURE] = over_caller
        inputs.features[first + 3, WINDOW_FEATURE] = 4 * caller.nearness - 2


@inline
def _sum(power: Floats) -> float:
    summed = full(POWER_FLOOR)
    for g in lanes(GROUPS):
        summed += power[g]
    return total(summed)


@kernel
def remember_caller(caller: Record, frame: Record, network: Record) -> None:
    if frame.voice_probability > 0.5 and not network.inputs.wild_frames:
        caller.heard_frames = min(caller.heard_frames + 1, MEAN_FRAMES - DOUBT_FRAMES)
        caller.absent_frames *= ABSENCE_KEPT
        share = 1 / (caller.heard_frames + DOUBT_FRAMES)
        for g in range(GROUPS):
            kept = 0.0
            for b in range(g * GROUP_BANDS, (g + 1) * GROUP_BANDS):
                kept += network.band_gain[b] ** 2 * network.inputs.power[b]
            caller.kept_power[g] = kept / GROUP_BANDS
        rise = _sum(caller.kept_power) / _sum(caller.power)
        limit = min(MOST_RISE / rise, 1) if caller.heard_frames > DOUBT_FRAMES else 1
        for g in lanes(GROUPS):
            caller.power[g] += share * (limit * caller.kept_power[g] - caller.power[g])
        # Weighed by power, so that a bystander who slips through does not make the caller seem far.
        share *= limit * _sum(caller.kept_power) / _sum(caller.power)
        caller.nearness += share * (frame.band_probability[NEARNESS_OUTPUT] - caller.nearness)
    elif caller.absent_frames < HOLD_FRAMES:
        caller.absent_frames += 1
    else:  # The offsets keep these from the denormals.
        caller.heard_frames = caller.heard_frames * FADE_PER_FRAME + 1e-20
        caller.nearness = caller.nearness * FADE_PER_FRAME + 1e-20
        for g in lanes(GROUPS):
            caller.power[g] = caller.power[g] * FADE_PER_FRAME + 1e-35


@inline
def _decide_caller(plan: Record, frame: Record, memory: Record, weights: Record) -> None:
    update_features(plan, frame, memory.net.inputs)
    recall_caller(memory.caller, memory.net.inputs)
    decide_core(plan, frame, memory.net, weights)
    remember_caller(memory.caller, frame, memory.net)


def estimate_nearest(plan: Record, frame: Record, memory: Record, weights: Record) -> None:
    _decide_caller(plan, frame, memory, weights)
    if plan.bins > CORE_BINS:
        decide_upper_band(plan, frame, memory.net, memory.net.upper, weights)


def estimate_nearest_core(plan: Record, frame: Record, memory: Record, weights: Record) -> None:
    _decide_caller(plan, frame, memory, weights)


ESTIMATOR = dataclasses.replace(
    net.ESTIMATOR,
    estimate=estimate_nearest,
    memory=MEMORY,
    settings=net.ESTIMATOR.settings | {"voices": "nearest"},
)
CORE_ESTIMATOR = dataclasses.replace(
    ESTIMATOR, estimate=estimate_nearest_core, weights=net.CORE_ESTIMATOR.weights
)
