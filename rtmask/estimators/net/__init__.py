"""A small causal network that reads the spectrum together with the noise tracker's estimate."""

import dataclasses

from rtmask.estimators.interface import Estimator
from rtmask.estimators.net.forward import CORE_WEIGHTS, MEMORY, WEIGHTS, estimate_core, estimate_net
from rtmask.estimators.net.shape import UNITS, WIDTH

ESTIMATOR = Estimator(
    "net",
    estimate_net,
    MEMORY,
    WEIGHTS,
    settings={"width": WIDTH, "units": UNITS},
    gives_gain=True,
    context_weight=0.0,  # It has learnt its own use of the past and of the other bands.
    future_weight=0.3,
    max_attenuation_db=40.0,
)
# For a model with no upper layers. The engine extends its gain above 8 kHz.
CORE_ESTIMATOR = dataclasses.replace(ESTIMATOR, estimate=estimate_core, weights=CORE_WEIGHTS)
