"""The approximations' errors, against float64."""

import numpy as np
from scipy.special import expit

from rtmask.kernels.functions import exp, log, sigmoid, tanh
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import array_type
from rtmask.kernels.simd import lanes


def evaluate(x, out):
    for k in lanes(len(x)):
        out[k], out[k + len(x)] = exp(x[k]), log(abs(x[k]))
        out[k + 2 * len(x)], out[k + 3 * len(x)] = sigmoid(x[k]), tanh(x[k])


def results(x):
    x, out = x.astype(np.float32), np.empty((4, len(x)), np.float32)
    python_entry(evaluate, array_type("f4"), array_type("f4", 2))(x, out)
    return x.astype(float), *out


def test_exp_sigmoid_and_tanh():
    x, exponential, _, logistic, hyperbolic = results(np.linspace(-60, 60, 160_000))
    np.testing.assert_allclose(exponential, np.exp(x), rtol=2e-5)
    np.testing.assert_allclose(logistic, expit(x), atol=5e-6)
    np.testing.assert_allclose(hyperbolic, np.tanh(x), atol=1e-5)


def test_log():
    x, _, logarithm, *_ = results(np.geomspace(1e-36, 1e36, 160_000))
    np.testing.assert_allclose(logarithm, np.log(x), atol=3e-5, rtol=0)


def test_extreme_arguments_give_normal_numbers():
    _, exponential, _, logistic, _ = results(np.resize([-np.inf, -1e30, 1e30, np.inf], 16))
    assert np.isfinite(exponential).all()
    assert min(exponential.min(), logistic.min()) > np.finfo(np.float32).tiny
