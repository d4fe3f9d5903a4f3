"""The frame loop. It serves the sound card, files, arrays, evaluation and training alike."""

import functools

import numba
from numba import types

from rtmask.dsp.decision import decide
from rtmask.dsp.floors import follow_noise
from rtmask.dsp.frame import BANDS
from rtmask.dsp.neighbourhood import remember, repeat_last
from rtmask.dsp.plan import PLAN
from rtmask.dsp.state import ESTIMATOR, STATE, frame_of, group_of, oldest_slot, sequence_index, sequence_of
from rtmask.dsp.stft import analyse, read_waveform, synthesise
from rtmask.kernels.jit import c_entry, inline
from rtmask.kernels.memory import Record, call, floats_at, record_at
from rtmask.kernels.simd import full, lanes


def step(state: Record) -> None:
    """Turn the newest hop in `state.history` into a hop in `state.output`."""
    plan, estimator = record_at(state.plan, PLAN), record_at(state.estimator, ESTIMATOR)
    state.newest_slot = oldest_slot(state)
    for group in range(state.groups):
        frame = frame_of(state, group, state.newest_slot)
        analyse(state, plan, group, frame)
        # Digital silence says nothing about the noise. Tracking it would make what follows pass for speech.
        if frame.audible:
            follow_noise(sequence_of(state, group, state.hops).floors, plan, frame)
        if frame.audible:
            _estimate(state, plan, estimator, group, frame)
        else:
            frame.voice_probability = 0
            for c in lanes(BANDS):
                frame.band_probability[c] = full(0)
        remember(group_of(state, group).neighbourhood, floats_at(frame.band_probability), frame.audible)
    decide(state, plan, estimator)
    synthesise(state, plan)
    state.hops += 1


@inline
def _estimate(state: Record, plan: Record, estimator: Record, group: int, frame: Record) -> None:
    copy_index, frame.gain_bins = sequence_index(state, group, state.hops), 0
    if estimator.reads_waveform:
        if copy_index != group * state.hops_per_step:
            repeat_last(group_of(state, group).neighbourhood, floats_at(frame.band_probability))
            return
        read_waveform(state, plan, group, frame)
        copy_index = group
    memory = estimator.memory + copy_index * estimator.memory_bytes
    is_new_floor = (
        frame.age_frames == 1 and group_of(state, group).neighbourhood.audible_hops >= state.hops_per_step
    )
    if is_new_floor and not estimator.gives_gain:  # Its running means are of the floor before.
        for i in lanes(estimator.memory_bytes // 4):
            floats_at(memory)[i] = full(0)
    call(estimator.function, (plan, frame, memory, estimator.weights))


@functools.cache
def step_address() -> int:
    return c_entry(step, types.void(numba.from_dtype(STATE)))
