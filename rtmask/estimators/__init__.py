"""The methods of telling speech from noise, behind the interface in `rtmask.estimators.interface`."""

import importlib
from typing import TYPE_CHECKING

from rtmask.options import check_voices

if TYPE_CHECKING:
    from rtmask.estimators.interface import Estimator

# Each name is a module here with an ESTIMATOR, and a file in models/. Modules are imported on first use.
NAMES = ("spp", "gmm", "svm", "net")


def find(name: str, voices: str = "all", *, whole_band: bool = True) -> "Estimator":
    """Without `whole_band`, the form of net that has no layers for the band above 8 kHz."""
    if name not in NAMES:
        raise ValueError(f"estimator must be one of {', '.join(NAMES)}, not {name!r}")
    check_voices(voices, name)
    module = importlib.import_module(f"{__name__}.{name}" + (".nearest" if voices == "nearest" else ""))
    return module.CORE_ESTIMATOR if name == "net" and not whole_band else module.ESTIMATOR
