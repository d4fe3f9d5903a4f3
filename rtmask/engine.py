"""The Python handle on one running frame loop: its memory, its estimator and its controls."""

import dataclasses
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from rtmask.dsp.blocks import trace_array
from rtmask.dsp.loop import step_address
from rtmask.dsp.plan import frame_samples, hop_samples, make_plan
from rtmask.dsp.state import ESTIMATOR, PROGRESS_START, STATE, blank_state
from rtmask.estimators.interface import Model
from rtmask.estimators.model_file import load_model, shipped_model
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import allocate, array_type
from rtmask.options import Options, checked_channels, checked_rate

_THRESHOLD_MARGIN = 1e-6  # Thresholds of exactly 0 and 1 have no odds.


def _odds(probability: float) -> float:
    return probability / (1 - probability)


def choose_model(options: Options) -> Model:
    """The model that `options` name."""
    if options.model is None:
        return shipped_model("spp" if options.estimator is None else options.estimator)
    if not isinstance(options.model, Model):
        return load_model(options.model, options.estimator)
    if options.estimator not in (None, options.model.estimator.name):
        raise ValueError(
            f"model is for the estimator {options.model.estimator.name!r}, not {options.estimator!r}"
        )
    return options.model


class Engine:
    """Kernels take `address`, that of the STATE record `state`, and run it with `dsp.blocks.run_block`.

    `use`, `set_max_attenuation` and `state["binary"]` may be changed while another thread runs the loop.
    """

    def __init__(self, rate: int, channels: int, options: Options) -> None:
        self.rate, self.channels, self.options = checked_rate(rate), checked_channels(channels), options
        self.frame_samples = frame_samples(self.rate)
        self.hop_samples = hop_samples(self.frame_samples, int(options.delay_ms))
        self.lookahead = int(options.lookahead)
        self.delay_samples = (2 + self.lookahead) * self.hop_samples
        model = choose_model(options)
        self._plan = make_plan(self.rate, int(options.delay_ms))
        self._blank = blank_state(self.frame_samples, self.hop_samples, self.channels, self.lookahead)
        self._memory = allocate(np.uint8, len(self._blank))
        self.address: int = self._memory.ctypes.data
        self.state: Any = np.ndarray(1, STATE, self._memory)[0]
        self._memory[:] = self._blank
        self.state["step"], self.state["plan"] = step_address(), self._plan.ctypes.data
        self._seams: list[Any] = []
        self.use(model, options.threshold)
        self.set_max_attenuation(options.max_attenuation)
        self.state["binary"], self.state["gliding_floor"] = options.mask == "binary", self.state["gain_floor"]

    def reset(self) -> None:
        """Forget all audio so far."""
        self._memory[PROGRESS_START:] = self._blank[PROGRESS_START:]
        self.estimator_memory.view(np.uint8).fill(0)

    def set_max_attenuation(self, decibels: float | None) -> None:
        """Glide to this limit, or to the estimator's default for None."""
        self.max_attenuation_db = self.model.estimator.max_attenuation_db if decibels is None else decibels
        self.state["gain_floor"] = 10 ** (-self.max_attenuation_db / 20)

    def use(self, model: Model, threshold: float | None = None) -> None:
        """Switch to `model`, with fresh memory, from the next frame on. The noise estimate carries over."""
        estimator, tuned = model.estimator, float(model.thresholds[self.lookahead])
        chosen = tuned if threshold is None else min(max(threshold, _THRESHOLD_MARGIN), 1 - _THRESHOLD_MARGIN)
        copies = 1 if estimator.reads_waveform else self.frame_samples // (2 * self.hop_samples)
        memory, seam = allocate(estimator.memory, copies), allocate(ESTIMATOR)
        seam[0] = (
            estimator.address,
            model.weights.ctypes.data,
            memory.ctypes.data,
            memory.itemsize,
            estimator.reads_waveform,
            estimator.gives_gain,
            estimator.context_weight,
            estimator.future_weight,
            chosen,
            _odds(tuned),
            _odds(chosen) / _odds(tuned),
            model.gain_rule.ctypes.data,
        )
        # A running loop may be in mid-frame with the seam before this one, so the last few stay alive.
        self._seams = [*self._seams[-7:], (seam, memory, model)]
        self.model, self.estimator_memory, self.threshold = model, memory, chosen
        self.state["estimator"] = seam.ctypes.data

    def trace(self, audio: NDArray[Any], *watched: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        """Run the whole hops of float `audio`, and return what each of `watched` held after each hop.

        These are contiguous float32 views of `state` or `estimator_memory`. Hop i ends the frame that
        starts at sample (i + 1) * hop_samples - frame_samples.
        """
        source = np.ascontiguousarray(audio, np.float32).reshape(len(audio), self.channels)
        traces = [np.empty((len(source) // self.hop_samples, *view.shape), np.float32) for view in watched]
        stretches = np.array([(view.ctypes.data, view.size) for view in watched], np.intp)
        sink = np.empty(self.hop_samples * self.channels, np.float32)
        arguments = (
            array_type("f4", 2, readonly=True),
            array_type("f4"),
            array_type(np.intp, 2),
            array_type(np.intp),
        )
        python_entry(trace_array, types.intp, *arguments)(
            self.address, source, sink, stretches, np.array([trace.ctypes.data for trace in traces], np.intp)
        )
        return traces

    def __getstate__(self) -> tuple[Any, ...]:
        options = self.options
        if options.model is not None:  # The file may not exist where this is unpickled.
            options = dataclasses.replace(options, model=self.model)
        return (
            self.rate,
            self.channels,
            options,
            self._memory[PROGRESS_START:].tobytes(),
            self.estimator_memory.tobytes(),
        )

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        *arguments, memory, estimator_memory = saved
        Engine.__init__(self, *arguments)
        self._memory[PROGRESS_START:] = np.frombuffer(memory, np.uint8)
        self.estimator_memory.view(np.uint8)[:] = np.frombuffer(estimator_memory, np.uint8)
