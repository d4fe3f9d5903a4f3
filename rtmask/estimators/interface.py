"""What an estimator is, and what a model is."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from rtmask.dsp.frame import FRAME
from rtmask.dsp.gain import GAIN_RULE
from rtmask.dsp.plan import PLAN
from rtmask.dsp.wiener import TEMPERED_ATTENUATION_DB
from rtmask.kernels.jit import c_entry
from rtmask.kernels.memory import allocate, layout

NOTHING = layout()


@dataclass(frozen=True, eq=False)
class Estimator:
    """One method of telling speech from noise.

    `estimate(plan, frame, memory, weights)` is a plain function in kernel style, which is compiled on first
    use. It reads `frame.power`, `frame.noise_power`, `frame.presence` and `frame.spectra`, and fills
    `frame.band_probability`. It is called for every 16 ms that is not silence. Its memory starts as zeros,
    and unless it gives its own gain, does so again when the noise floor changes abruptly. Each channel has
    its own memory, unless the channels are linked.
    """

    name: str
    estimate: Callable[[Any, Any, Any, Any], None]
    memory: np.dtype = NOTHING
    weights: np.dtype = NOTHING  # Its fields are the arrays of a model file.
    settings: dict[str, Any] = field(default_factory=dict)  # What else a model must have been trained for.
    reads_waveform: bool = False  # It also reads `frame.waveform`.
    gives_gain: bool = False  # It also fills `frame.gain` and `frame.voice_probability`.
    context_weight: float = 1.0  # Of the past frames and the other bands in the neighbourhood.
    future_weight: float = 1.0
    max_attenuation_db: float = 30.0  # The default, unless the gain is tempered.

    @property
    def voices(self) -> str:
        """Whose speech it keeps."""
        return str(self.settings.get("voices", "all"))

    @functools.cached_property
    def address(self) -> int:
        records = (PLAN, FRAME, self.memory, self.weights)
        return c_entry(self.estimate, types.void(*map(numba.from_dtype, records)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "address"}


@dataclass(eq=False)
class Model:
    """An estimator with its trained numbers."""

    estimator: Estimator
    weights: NDArray[Any]  # One record of the type `estimator.weights`.
    thresholds: NDArray[np.float32]  # For a lookahead of 0, 1 and 2.
    gain_rule: NDArray[Any]  # One GAIN_RULE record.

    @property
    def max_attenuation_db(self) -> float:
        """The default."""
        is_tempered = not self.estimator.gives_gain and self.gain_rule["tempered"].item()
        return TEMPERED_ATTENUATION_DB if is_tempered else self.estimator.max_attenuation_db

    @classmethod
    def blank(cls, estimator: Estimator) -> "Model":
        """All zeros, for training to fill in, or to take features with."""
        return cls(estimator, allocate(estimator.weights), np.full(3, 0.5, np.float32), allocate(GAIN_RULE))
