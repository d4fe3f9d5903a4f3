"""The Python handle on one running frame loop: its memory, its estimator and its controls."""

import dataclasses
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from rtmask.dsp.blocks import trace_array
from rtmask.dsp.frame import BANDS, FRAME
from rtmask.dsp.gain import GAIN_RULE
from rtmask.dsp.loop import step_address
from rtmask.dsp.plan import frame_samples, hop_samples, make_plan
from rtmask.dsp.replay import remove_hops
from rtmask.dsp.state import ESTIMATOR, GROUP, PROGRESS_START, SEQUENCE, STATE, blank_state, first_record
from rtmask.estimators.interface import Model
from rtmask.estimators.model_file import load_model, shipped_model
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import allocate, array_type
from rtmask.options import Options, checked_channels, checked_rate
from rtmask.turns import PROGRESS, TURN, bar_odds

_THRESHOLD_MARGIN = 1e-6  # Thresholds of exactly 0 and 1 have no odds.


def _odds(probability: float) -> float:
    return probability / (1 - probability)


def _checked_record(array: NDArray[Any], dtype: np.dtype, name: str) -> NDArray[Any]:
    """Kernels reach it by address, and would read past the end of anything else."""
    if not (isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == (1,)):
        raise ValueError(f"the model's {name} must be one record of its estimator's type, as in Model.blank")
    return array


def choose_model(options: Options) -> Model:
    """The model that `options` name."""
    if options.model is None:
        if options.voices == "nearest":
            return shipped_model("net", "nearest")
        return shipped_model("spp" if options.estimator is None else options.estimator)
    model = (
        options.model if isinstance(options.model, Model) else load_model(options.model, options.estimator)
    )
    if options.estimator not in (None, model.estimator.name):
        raise ValueError(f"model is for the estimator {model.estimator.name!r}, not {options.estimator!r}")
    if options.voices not in (None, model.estimator.voices):
        raise ValueError(
            f"model was trained for voices {model.estimator.voices!r}, not {options.voices!r}: "
            "leave out one of the two"
        )
    return model


def set_floor(state: Any, attenuation_db: float, bypass: bool) -> None:
    """The native export compiles this too."""
    state["gain_floor"] = 1 if bypass else 10 ** (-attenuation_db / 20)
    if not state["hops"]:  # There is nothing to glide from.
        state["gliding_floor"] = state["gain_floor"]


def tracer() -> Any:
    """The entry point behind `Engine.trace`."""
    samples, stretches = array_type("f4", 2, readonly=True), array_type(np.intp, 2)
    return python_entry(trace_array, types.intp, samples, array_type("f4"), stretches, array_type(np.intp))


class Engine:
    """Kernels take `address`, that of a STATE record, and run it with `dsp.blocks.run_block`.

    `turns.run_following` takes `turn_address` instead, and also keeps `speaking` and `turn_hops` up to date.

    `use` and the `set_` methods may be called while another thread runs the loop. Nothing else writes to the
    state: the views that the engine gives out are read-only.
    """

    def __init__(self, rate: int, channels: int, options: Options) -> None:
        self.rate, self.channels, self.options = checked_rate(rate), checked_channels(channels), options
        self.frame_samples = frame_samples(self.rate)
        self.hop_samples = hop_samples(self.frame_samples, int(options.delay_ms))
        self.lookahead = int(options.lookahead)
        self.delay_samples = (2 + self.lookahead) * self.hop_samples
        model = choose_model(options)
        self._plan = make_plan(self.rate, int(options.delay_ms))
        self._groups = 1 if options.link_channels else self.channels
        self._blank = blank_state(
            self.frame_samples, self.hop_samples, self.channels, self._groups, self.lookahead
        )
        self._memory = allocate(np.uint8, len(self._blank))
        self.address: int = self._memory.ctypes.data
        self._memory[:] = self._blank
        self._state: Any = np.ndarray(1, STATE, self._memory)[0]
        self._state["step"], self._state["plan"] = step_address(), self._plan.ctypes.data
        turns = allocate(TURN)
        self.turn_address: int = turns.ctypes.data
        self._turn = turns[0]
        self._turn["state"] = self.address
        self._seams: list[Any] = []
        self.bypass = False
        self.use(model, options.threshold)
        self.set_max_attenuation(options.max_attenuation)
        self.set_binary(options.mask == "binary")

    def reset(self) -> None:
        """Forget all audio so far."""
        self._memory[PROGRESS_START:] = self._blank[PROGRESS_START:]
        self._estimator_memory.view(np.uint8).fill(0)
        for name in PROGRESS:
            self._turn[name] = 0
        self._state["gliding_floor"] = self._state["gain_floor"]

    def set_max_attenuation(self, decibels: float | None) -> None:
        """Glide to this limit, or to the estimator's default for None."""
        self.max_attenuation_db = self.model.max_attenuation_db if decibels is None else decibels
        self._set_floor()

    def set_bypass(self, bypass: bool) -> None:
        """Glide to the input itself, or back. The delay stays, and the estimator keeps listening."""
        self.bypass = bypass
        self._set_floor()

    def _set_floor(self) -> None:
        set_floor(self._state, self.max_attenuation_db, self.bypass)

    def set_binary(self, binary: bool) -> None:
        """Apply the 0/1 mask, or the soft gain."""
        self.binary = self._state["binary"] = binary

    def use(self, model: Model, threshold: float | None = None) -> None:
        """Switch to `model`, with fresh memory, from the next frame on. The noise estimate carries over."""
        estimator, tuned = model.estimator, float(model.thresholds[self.lookahead])
        weights = _checked_record(model.weights, estimator.weights, "weights")
        gain_rule = _checked_record(model.gain_rule, GAIN_RULE, "gain_rule")
        chosen = tuned if threshold is None else min(max(threshold, _THRESHOLD_MARGIN), 1 - _THRESHOLD_MARGIN)
        sequences = 1 if estimator.reads_waveform else int(self._state["hops_per_step"])
        memory, seam = allocate(estimator.memory, self._groups * sequences), allocate(ESTIMATOR)
        seam[0] = (
            estimator.address,
            weights.ctypes.data,
            memory.ctypes.data,
            memory.itemsize,
            estimator.reads_waveform,
            estimator.gives_gain,
            estimator.context_weight,
            estimator.future_weight,
            chosen,
            _odds(tuned),
            _odds(chosen) / _odds(tuned),
            gain_rule.ctypes.data,
        )
        # A running loop may be in mid-frame with the seam before this one, so the last few stay alive.
        self._seams = [*self._seams[-7:], (seam, memory, weights, gain_rule)]
        self.model, self._estimator_memory, self.threshold = model, memory, chosen
        self._turn["bar_odds"] = bar_odds(estimator)
        self._state["estimator"] = seam.ctypes.data

    @property
    def arrays(self) -> tuple[list[NDArray[Any]], list[NDArray[Any]]]:
        """All that the loop reaches by address, for an export: its own, state first, and shared tables."""
        seam, memory, weights, gain_rule = self._seams[-1]
        return [self._read_only(), seam, memory], [self._plan, weights, gain_rule]

    @property
    def voice_probability(self) -> float:
        """That any channel holds a voice, in the newest frame that has been decided."""
        return float(self._state["voice_probability"])

    @property
    def speaking(self) -> bool:
        return bool(self._turn["speaking"])

    @property
    def turn_hops(self) -> tuple[int, int]:
        """While `speaking`, after how many hops the turn's first and newest frames of voice were decided."""
        return int(self._turn["first_hop"]), int(self._turn["last_hop"])

    @property
    def band_probability(self) -> NDArray[np.float32]:
        """A view of the mask's newest frame. A unit has the highest probability that any channel gives it."""
        return self._view()["probability"][:BANDS]

    @property
    def gain(self) -> NDArray[np.float32]:
        """A view of the first channel's gain for each bin, before the attenuation floor."""
        return first_record(self._read_only(), "group_records", GROUP)["gain"][: self._plan[0]["bins"]]

    @property
    def removals(self) -> list[NDArray[np.float32]]:
        """For each channel, a view of 1 less the gain that is applied, up to the Nyquist frequency."""
        table, bins = self._view()["removal"], self.frame_samples // 2 + 1
        first = STATE.fields["removal"][1] + table["offset_bytes"]  # type: ignore[index]
        starts = first + table["row_bytes"] * np.arange(self.channels)
        return [np.ndarray(bins, np.float32, self._read_only(), start) for start in starts]

    @property
    def cues(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Flat views of the soft gain's cues for the bins and for the frame, in a stream of one channel."""
        frame_cues = first_record(self._read_only(), "sequences", SEQUENCE)["gain"]["cues"]["frame_cues"]
        return np.frombuffer(self._view()["gain_work"]["bin_cues"], "f4"), np.frombuffer(frame_cues, "f4")

    @property
    def frame(self) -> Any:
        """A view of the first channel's newest FRAME record, in a stream with no lookahead."""
        return first_record(self._read_only(), "frames", FRAME)

    @property
    def tracker(self) -> Any:
        """A view of the first channel's TRACKER record."""
        return first_record(self._read_only(), "sequences", SEQUENCE)["floors"]["upper"]

    @property
    def estimator_memory(self) -> NDArray[Any]:
        """A view of the estimator's records. The first is the first channel's, at whole 16 ms steps."""
        return np.frombuffer(
            self._estimator_memory.view(np.uint8).data.toreadonly(), self._estimator_memory.dtype
        )

    def _read_only(self) -> NDArray[np.uint8]:
        return np.frombuffer(self._memory.data.toreadonly(), np.uint8)

    def _view(self) -> Any:
        return np.ndarray(1, STATE, self._read_only())[0]

    def trace(self, audio: NDArray[Any], *watched: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        """Run float `audio`, and return what each of `watched` held when each 16 ms frame was decided.

        These are contiguous float32 views from this engine. A stream's first frame is half before its start.
        """
        source = np.ascontiguousarray(audio, np.float32).reshape(len(audio), self.channels)
        most_rows = len(source) // (self.frame_samples // 2) + 1
        traces = [np.empty((most_rows, *view.shape), np.float32) for view in watched]
        stretches = np.array([(view.ctypes.data, view.size) for view in watched], np.intp).reshape(-1, 2)
        sink = np.empty(self.hop_samples * self.channels, np.float32)
        rows = tracer()(
            self.address, source, sink, stretches, np.array([trace.ctypes.data for trace in traces], np.intp)
        )
        return [trace[:rows] for trace in traces]

    def replay(self, samples: NDArray[Any], gains: NDArray[np.float32]) -> None:
        """Mask (samples, channels) in place by `gains`, above the floor, instead of by the estimator.

        `gains` has a row for each hop, with a value for each bin up to the Nyquist frequency.
        """
        if (
            samples.shape != (len(gains) * self.hop_samples, self.channels)
            or gains.shape[1] > self.frame_samples // 2 + 1
        ):
            raise ValueError(
                f"gains of the shape {gains.shape} do not fit samples of the shape {samples.shape}"
            )
        removals = np.ascontiguousarray((1 - self._state["gain_floor"]) * (1 - gains), np.float32)
        python_entry(remove_hops, types.intp, array_type(samples.dtype, 2), array_type("f4", 2))(
            self.address, samples, removals
        )

    def __getstate__(self) -> tuple[Any, ...]:
        options = dataclasses.replace(
            self.options, max_attenuation=self.max_attenuation_db, mask="binary" if self.binary else "soft"
        )
        if options.model is not None:  # The file may not exist where this is unpickled.
            options = dataclasses.replace(options, model=self.model)
        memories = self._memory[PROGRESS_START:].tobytes(), self._estimator_memory.tobytes()
        turn = {name: self._turn[name] for name in PROGRESS}
        return self.rate, self.channels, options, self.bypass, turn, *memories

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        *arguments, bypass, turn, memory, estimator_memory = saved
        Engine.__init__(self, *arguments)
        self.set_bypass(bypass)
        if len(memory) != len(self._memory) - PROGRESS_START:
            raise ValueError("this pickle is from another version of rtmask: make a new Stream")
        self._memory[PROGRESS_START:] = np.frombuffer(memory, np.uint8)
        self._estimator_memory.view(np.uint8)[:] = np.frombuffer(estimator_memory, np.uint8)
        for name, value in turn.items():
            self._turn[name] = value
