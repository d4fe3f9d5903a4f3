"""The spectra of what is heard. Overlap-add blends neighbouring frames, so they are not the masked ones."""

import torch
from torch import Tensor

from rtmask.dsp.frame import CORE_BINS
from rtmask.dsp.plan import window_pair

_WINDOW = torch.tensor(window_pair(2 * CORE_BINS, CORE_BINS)[0], dtype=torch.float32)


def heard(masked: Tensor) -> Tensor:
    """Synthesise (time, clips, real and imaginary, bins) and analyse it again, with gradients.

    The first and the last frame lack a neighbour, and stay as they are.
    """
    window = _WINDOW.to(masked.device)
    frames = torch.fft.irfft(torch.complex(*masked.unbind(2)), len(window)) * window
    early, late = frames.chunk(2, dim=2)
    hops = late[:-1] + early[1:]
    again = torch.fft.rfft(torch.cat([hops[:-1], hops[1:]], dim=2) * window)
    return torch.cat([masked[:1], torch.view_as_real(again).transpose(2, 3)[..., :CORE_BINS], masked[-1:]])
