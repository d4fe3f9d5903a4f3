"""The spectra of what is heard. Overlap-add blends neighbouring frames, so they are not the masked ones."""

from typing import Any

import torch
from torch import Tensor

from rtmask.dsp.frame import CORE_BINS
from rtmask.dsp.plan import window_pair

_WINDOW = torch.tensor(window_pair(2 * CORE_BINS, CORE_BINS)[0], dtype=torch.float32)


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


def heard(masked: Tensor) -> Tensor:
    """Synthesise (time, clips, real and imaginary, bins) and analyse it again, with gradients.

    The first and the last frame lack a neighbour, and stay as they are.
    """
    window = _WINDOW.to(masked.device)
    frames = torch.fft.irfft(torch.complex(*masked.unbind(2)), len(window)) * window
    early, late = frames.chunk(2, dim=2)
    hops = late[:-1] + early[1:]
    again = _Transform.apply(torch.cat([hops[:-1], hops[1:]], dim=2) * window)
    return torch.cat([masked[:1], again, masked[-1:]])
