"""The frame loop. It serves the sound card, files, arrays, evaluation and training alike."""

import functools

import numba
from numba import types

from rtmask.dsp.decision import decide_gain, smooth_probability
from rtmask.dsp.frame import BANDS, FRAME
from rtmask.dsp.noise import track_noise
from rtmask.dsp.plan import PLAN
from rtmask.dsp.state import ESTIMATOR, STATE, frame_before
from rtmask.dsp.stft import analyse, read_waveform, synthesise
from rtmask.kernels.functions import copy
from rtmask.kernels.jit import c_entry, kernel
from rtmask.kernels.memory import Record, call, floats_at, record_at
from rtmask.kernels.simd import full, lanes

_FRAME_FLOATS = FRAME.itemsize // 4


def step(state: Record) -> None:
    """Turn the newest hop in `state.history` into a hop in `state.output`."""
    plan, estimator = record_at(state.plan, PLAN), record_at(state.estimator, ESTIMATOR)
    state.newest_slot = state.newest_slot + 1 if state.newest_slot + 1 < state.ring_frames else 0
    frame, previous = frame_before(state, 0), frame_before(state, plan.hops_per_step)

    if analyse(state, plan, frame):
        frame.age_frames, frame.audible = previous.age_frames + 1, True
        track_noise(frame, previous)
        _estimate(state, plan, estimator, frame)
    else:
        _skip_silence(frame, previous)
    smooth_probability(state, plan, estimator)
    decide_gain(state, plan, estimator)
    synthesise(state, plan)
    state.hops += 1


@kernel
def _estimate(state: Record, plan: Record, estimator: Record, frame: Record) -> None:
    hops_to_step = ~state.hops & (plan.hops_per_step - 1)
    if not estimator.reads_waveform:
        memory = estimator.memory + hops_to_step * estimator.memory_bytes
        call(estimator.function, (plan, frame, memory, estimator.weights))
    elif hops_to_step == 0:
        read_waveform(state, plan, frame)
        call(estimator.function, (plan, frame, estimator.memory, estimator.weights))
    else:
        copy(floats_at(frame_before(state, 1).band_probability), floats_at(frame.band_probability), BANDS)


@kernel
def _skip_silence(frame: Record, previous: Record) -> None:
    """Digital silence says nothing about the noise. Tracking it would make what follows pass for speech."""
    copy(floats_at(previous), floats_at(frame), _FRAME_FLOATS)
    frame.audible, frame.voice_probability = False, 0
    for c in lanes(BANDS):
        frame.band_probability[c] = full(0)


@functools.cache
def step_address() -> int:
    return c_entry(step, types.void(numba.from_dtype(STATE)))
