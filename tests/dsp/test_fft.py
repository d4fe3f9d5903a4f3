import numpy as np
import pytest

from rtmask.dsp.fft import FFT_PLAN, MAX_ROWS, forward, inverse, plan_fft, scratch_floats, spectrum_floats
from rtmask.dsp.plan import window_pair
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import allocate, array_type, floats_at


def there_and_back(plans, signal, window, spectrum, gain, out, scratch):
    forward(plans[0], floats_at(signal), floats_at(window), floats_at(spectrum), floats_at(scratch))
    inverse(plans[0], floats_at(spectrum), floats_at(gain), floats_at(out), floats_at(scratch))


def test_every_length_agrees_with_numpy():
    run, rng = (
        python_entry(there_and_back, array_type(FFT_PLAN), *[array_type("f4")] * 6),
        np.random.default_rng(0),
    )
    for points in range(256, 32 * MAX_ROWS + 1, 32):
        plans, (signal, window, gain, out) = allocate(FFT_PLAN), rng.uniform(-1, 1, (4, points)).astype("f4")
        plan_fft(plans[0], points)
        spectrum, scratch = (
            allocate("f4", spectrum_floats(points)),
            allocate("f4", scratch_floats(points) + 16),
        )
        run(plans, signal, window, spectrum, gain, out, scratch)
        expected, bins = np.fft.rfft(signal.astype(float) * window), points // 2 + 1
        np.testing.assert_allclose(
            [1, 1j] @ spectrum.reshape(2, -1)[:, :bins], expected, atol=2e-6 * points**0.5
        )
        np.testing.assert_allclose(out * 2 / points, np.fft.irfft(expected * gain[:bins]), atol=2e-6)
        assert not scratch[-16:].any()


@pytest.mark.parametrize("hop", [256, 128, 64, 32])
def test_the_windows_overlap_add_to_one_and_keep_the_power_scale(hop):
    analysis, synthesis = window_pair(512, hop)
    np.testing.assert_allclose((analysis[-2 * hop :] * synthesis).reshape(2, hop).sum(axis=0), 1)
    assert np.square(analysis).sum() == pytest.approx(256)
