"""The spectra of what is heard. Overlap-add blends neighbouring frames, so they are not the masked ones."""

from typing import Any

import torch
from torch import Tensor

from rtmask.dsp.frame import CORE_BINS


class _Transform(torch.autograd.Function):
    """Real frames to (time, clips, real and imaginary, bins). torch's own gradient is ten times slower."""

    @staticmethod
    def forward(context: Any, frames: Tensor) -> Tensor:
        return torch.view_as_real(torch.fft.rfft(frames))[:, :, :-1].transpose(2, 3).contiguous()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        bins = torch.complex(*gradient.unbind(2)) * gradient.shape[3]
        bins[..., 0] *= 2  # It has no mirror image.
        return torch.fft.irfft(bins, 2 * gradient.shape[3])


def _root_hann(samples: int, like: Tensor) -> Tensor:
    return torch.hann_window(samples, device=like.device).sqrt()


def _hops(spectra: Tensor) -> Tensor:
    """The waveform, as (time - 1, clips, samples), at the rate that its bins need."""
    samples = 2 * spectra.shape[3]
    frames = torch.fft.irfft(torch.complex(*spectra.unbind(2)), samples) * _root_hann(samples, spectra)
    early, late = frames.chunk(2, dim=2)
    return late[:-1] + early[1:]


def _pairs(hops: Tensor) -> Tensor:
    return torch.cat([hops[:-1], hops[1:]], dim=2)


def heard(masked: Tensor) -> Tensor:
    """Synthesise (time, clips, real and imaginary, bins) and analyse it again, with gradients.

    The first and the last frame lack a neighbour, and stay as they are.
    """
    again = _Transform.apply(_pairs(_hops(masked)) * _root_hann(2 * CORE_BINS, masked))
    return torch.cat([masked[:1], again, masked[-1:]])


def heard_finely(spectra: Tensor) -> Tensor:
    """The band below 4 kHz through a Hann window of 64 ms, which shows what lies between the harmonics."""
    hops = _hops(spectra[..., : CORE_BINS // 2])
    doubled = torch.cat([hops[:-1:2], hops[1::2]], dim=2)
    return _Transform.apply(_pairs(doubled) * _root_hann(2 * CORE_BINS, spectra).square())
