"""May & Gerkmann's SPP: each band's mean speech presence probability, weighted by power."""

from rtmask.dsp.bands import band_mean
from rtmask.estimators.interface import Estimator
from rtmask.kernels.memory import Record, floats_at


def estimate_spp(plan: Record, frame: Record, memory: Record, weights: Record) -> None:
    band_mean(
        plan.bands, floats_at(frame.presence), floats_at(frame.power), floats_at(frame.band_probability)
    )


ESTIMATOR = Estimator("spp", estimate_spp)
