"""A whole recording's spectra, from the engine's own FFT."""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from rtmask.dsp.fft import forward, scratch_floats, spectrum_floats
from rtmask.dsp.plan import PLAN, make_plan
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import allocate, array_type, floats_at, record_at, skip


def _transform_frames(plan_address: int, signal: Any, window: Any, hop: int, out: Any, scratch: Any) -> None:
    plan = record_at(plan_address, PLAN)
    for frame in range(len(out)):
        samples, spectrum = skip(signal, frame * hop), skip(out, frame * out.shape[1] * out.shape[2])
        forward(plan.fft, samples, floats_at(window), spectrum, floats_at(scratch))


def hann(samples: int) -> NDArray[np.float64]:
    """The periodic window."""
    return np.sin(np.pi * np.arange(samples) / samples) ** 2


def spectra(signal: NDArray[Any], rate: int, window: NDArray[Any] | None = None) -> NDArray[np.float32]:
    """The whole 32 ms frames of a mono float signal, 16 ms apart, as (frames, real and imaginary, bins).

    The window is Hann's by default, which defines the ideal mask.
    """
    plan = make_plan(rate)
    points = int(plan[0]["frame_samples"])
    out = np.empty((max(len(signal) // (points // 2) - 1, 0), 2, spectrum_floats(points) // 2), np.float32)
    given, made = array_type("f4", readonly=True), array_type("f4", 3)
    python_entry(_transform_frames, types.intp, given, given, types.intp, made, array_type("f4"))(
        plan.ctypes.data,
        np.ascontiguousarray(signal, np.float32),
        np.ascontiguousarray(hann(points) if window is None else window, np.float32),
        points // 2,
        out,
        allocate("f4", scratch_floats(points)),
    )
    out[:, 1, points // 2] = 0
    return out[:, :, : points // 2 + 1]


def power_spectra(signal: NDArray[Any], rate: int, window: NDArray[Any] | None = None) -> NDArray[np.float32]:
    """|spectra|^2, as (frames, bins)."""
    parts = spectra(signal, rate, window)
    return parts[:, 0] ** 2 + parts[:, 1] ** 2
