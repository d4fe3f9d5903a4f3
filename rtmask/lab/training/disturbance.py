"""A differentiable cousin of PESQ's perceptual model (ITU-T P.862), on the engine's power spectra.

It compares loudness in Bark bands, and counts added sound more than missing sound.
"""

import functools

import numpy as np
import torch
from torch import Tensor

from rtmask.dsp.frame import CORE_BINS

BARK_BANDS = 42
ZWICKER_POWER = 0.23
LISTENING_POWER = (
    2.4e9  # The mean frame's power from 350 to 3250 Hz, where the hearing threshold is about 0.3.
)
SYLLABLE_FRAMES = 20


@functools.cache
def _tables(device: torch.device) -> tuple[Tensor, ...]:
    """Bins to densities per band; widths in Bark; hearing thresholds; the bins that set the level."""
    hertz = np.arange(CORE_BINS) * 31.25
    bark = 13 * np.arctan(0.00076 * hertz) + 3.5 * np.arctan((hertz / 7500) ** 2)
    member = np.floor((bark - bark[3]) / (bark[-1] - bark[3] + 1e-6) * BARK_BANDS)[:, None] == np.arange(
        BARK_BANDS
    )
    width_bark, centre_hz = np.gradient(bark) @ member, hertz @ member / member.sum(axis=0)
    high_pass = hertz**4 / (hertz**4 + 100.0**4)
    threshold = 0.25 * 10 ** (0.364 * (centre_hz / 1000) ** -1.07)
    tables = (
        member * high_pass[:, None] * 0.315 / width_bark,
        width_bark,
        threshold,
        (hertz > 350) & (hertz < 3250),
    )
    return tuple(torch.tensor(table, dtype=torch.float32, device=device) for table in tables)


def disturbance(kept_power: Tensor, target_power: Tensor) -> Tensor:
    """For (time, clips, bins), about 4.5 minus each clip's raw PESQ."""
    to_bark, width, threshold, level_band = _tables(kept_power.device)

    def densities(power: Tensor) -> Tensor:
        return power @ to_bark * (LISTENING_POWER / (power.mean(0) @ level_band + 1e-9))[:, None]

    def loudness(density: Tensor) -> Tensor:
        return (
            0.187
            * (2 * threshold) ** ZWICKER_POWER
            * ((0.5 + 0.5 * density / threshold) ** ZWICKER_POWER - 1).relu()
        )

    ours, theirs = densities(kept_power), densities(target_power)
    # Listeners forgive a fixed colouring, and slow changes of level.
    speaking = (theirs.sum(2, keepdim=True) > 1e7) / len(theirs)
    theirs = theirs * (((ours * speaking).sum(0) + 1000) / ((theirs * speaking).sum(0) + 1000)).clamp(
        0.01, 100
    )
    frame_power = theirs.sum(2, keepdim=True)
    scale = (frame_power + 5e3) / (ours.sum(2, keepdim=True) + 5e3)
    ours = ours * (0.8 * scale + 0.2 * scale.roll(1, 0)).clamp(3e-4, 5)

    heard, meant = loudness(ours), loudness(theirs)
    excess = ((heard - meant).abs() - 0.25 * torch.minimum(heard, meant)).relu() * width
    added = ((ours + 50) / (theirs + 50)) ** 1.2
    added = added.clamp(max=12) * (added - 2.5).clamp(0, 1)
    symmetric = ((excess.square().sum(2) + 1e-6) * width.sum()).sqrt()
    per_frame = (
        torch.stack([symmetric, (excess * added).sum(2)]) / ((frame_power[..., 0] + 1e5) / 1e7) ** 0.04
    )
    # The worst moments of each syllable decide.
    syllables = (per_frame.clamp(max=45) ** 6).unfold(1, SYLLABLE_FRAMES, SYLLABLE_FRAMES // 2).mean(3)
    symmetric, asymmetric = ((syllables + 1e-6) ** (1 / 3)).mean(1).sqrt()
    return 0.1 * symmetric + 0.0309 * asymmetric
