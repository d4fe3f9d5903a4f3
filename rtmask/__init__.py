"""rtmask: a real-time speech masker.

The public names are imported on first use, so that importing the package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtmask.compiling import precompile as precompile
    from rtmask.lab.evaluation import evaluate as evaluate
    from rtmask.lab.features import ams_features as ams_features
    from rtmask.lab.ideal import ideal_mask as ideal_mask
    from rtmask.lab.resynthesis import apply_mask as apply_mask
    from rtmask.lab.scores import MaskScore as MaskScore
    from rtmask.lab.scores import score_mask as score_mask
    from rtmask.lab.training import train_model as train_model
    from rtmask.mask import Mask as Mask
    from rtmask.mask import estimate_mask as estimate_mask
    from rtmask.segments import speech_segments as speech_segments
    from rtmask.stream import Stream as Stream
    from rtmask.stream import enhance as enhance

__version__ = "0.1.0"

_HOMES = {
    "Mask": "mask",
    "Stream": "stream",
    "enhance": "stream",
    "speech_segments": "segments",
    "precompile": "compiling",
    "train_model": "lab.training",
    "estimate_mask": "mask",
    "evaluate": "lab.evaluation",
    "ams_features": "lab.features",
    "apply_mask": "lab.resynthesis",
    "ideal_mask": "lab.ideal",
    "score_mask": "lab.scores",
    "MaskScore": "lab.scores",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rtmask' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"rtmask.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
