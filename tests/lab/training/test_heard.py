"""The loss's transforms, against NumPy's and torch's own."""

import numpy as np
import torch

from rtmask.lab.training.net.heard import _Transform, heard, heard_finely
from rtmask.lab.training.synthetic import early_part


def spectra_of(signal, window):
    frames = np.lib.stride_tricks.sliding_window_view(signal, len(window))[:: len(window) // 2]
    bins = np.fft.rfft(frames * window)[:, :-1]
    return torch.tensor(np.stack([bins.real, bins.imag], axis=1)[:, None], dtype=torch.float32)


def root_hann(samples):
    return np.sin(np.pi * np.arange(samples) / samples)


def chord():
    return sum(np.sin(2 * np.pi * hz / 16000 * np.arange(16384)) for hz in (210, 1333, 2900))


def test_the_spectra_of_a_signal_are_heard_as_they_are():
    spectra = spectra_of(chord(), root_hann(512))
    np.testing.assert_allclose(heard(spectra), spectra, atol=0.01)


def test_the_fine_spectra_are_those_of_a_window_twice_as_long():
    fine = heard_finely(spectra_of(chord(), root_hann(512)))
    expected = spectra_of(chord()[256:], root_hann(1024) ** 2)[: len(fine), ..., :256]
    np.testing.assert_allclose(fine, expected, atol=0.002 * expected.max())


def test_the_transforms_gradient_is_torchs_own():
    frames = torch.randn(3, 2, 16, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert torch.autograd.gradcheck(_Transform.apply, frames.requires_grad_())


def test_early_reflections_are_kept_and_later_ones_fall_by_60_db_in_a_quarter_of_a_second():
    kept = early_part(np.ones(16000, np.float32), 16000)
    assert (kept[:640] == 1).all()
    np.testing.assert_allclose(kept[640 + 4000], 1e-3, rtol=0.02)
