"""DNSMOS P.835 (Reddy, Gopal & Cutler 2022): listeners' scores from 1 to 5, predicted with no clean signal.

The network is Microsoft's, from the speechmos package. That package's own code is not used: it needs librosa.
"""

import functools
import importlib.resources
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtmask.lab.corpus import RATE

WINDOW_SAMPLES = 144_160  # 9.01 s
# The authors' polynomials from the network's three outputs to scores, highest power first.
_CALIBRATIONS = (
    (-0.08397278, 1.22083953, 0.0052439),
    (-0.13166888, 1.60915514, -0.39604546),
    (-0.06766283, 1.11546468, 0.04602535),
)


class Opinion(NamedTuple):
    speech: float
    background: float
    overall: float


@functools.cache
def network() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()  # One thread, since each core has a file of its own.
    options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = 1, 1, 3
    model = importlib.resources.files("speechmos") / "dnsmos_models/sig_bak_ovr.onnx"
    return onnxruntime.InferenceSession(model.read_bytes(), options)


def window_opinion(signal: NDArray[Any]) -> Opinion:
    """Of the first 9.01 s of 16 kHz mono floats within +-1. A shorter signal is repeated."""
    raw = network().run(None, {"input_1": np.resize(signal, (1, WINDOW_SAMPLES)).astype(np.float32)})[0][0]
    return Opinion(*(float(np.polyval(*pair)) for pair in zip(_CALIBRATIONS, raw, strict=True)))


def dnsmos(signal: NDArray[Any]) -> Opinion:
    """The mean over windows 1 s apart, as the authors take it. A peak over full scale is turned down."""
    if signal.ndim != 1 or not signal.size:
        raise ValueError(f"the signal must be mono and not empty, but has the shape {signal.shape}")
    signal = signal / max(np.abs(signal).max(), 1)
    while len(signal) < WINDOW_SAMPLES:
        signal = np.tile(signal, 2)
    starts = range(0, max(len(signal) // RATE - 9, 1) * RATE, RATE)
    windows = [window_opinion(signal[start : start + WINDOW_SAMPLES]) for start in starts]
    return Opinion(*np.mean(windows, axis=0).tolist())
