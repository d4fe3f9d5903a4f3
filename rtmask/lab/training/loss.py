"""How far a masked spectrum is from the target."""

import functools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rtmask.dsp.bands import mel_edges_hz, triangles
from rtmask.dsp.frame import CORE_BINS, CORE_RATE_HZ
from rtmask.lab.training.disturbance import disturbance

RESIDUAL_NOISE = 0.015  # The target keeps this much of the noise, so the gain need not chase zero.
FIRST_WORD_FRAMES = 31
ENVELOPE_FRAMES = 24  # 384 ms, as in STOI.
WEAKEST_SPEECH = 3e-3  # Of the mean band's power. What is weaker is not missed.
MEL_FILTERS = triangles(mel_edges_hz(), np.arange(CORE_BINS) * CORE_RATE_HZ / (2 * CORE_BINS))


class LossWeights(NamedTuple):
    """Beside the loudness error's 1. The first three answer to SI-SDR, STOI and PESQ."""

    waveform: float
    envelope: float
    disturbance: float
    first_word: float
    lost_speech: float = 0.0


@functools.cache
def _tables(device: torch.device) -> tuple[Tensor, ...]:
    """Weights that favour the low bins; third-octave bands from 150 Hz; mel bands."""
    k = np.arange(CORE_BINS)
    band = np.round(3 * np.log2(np.maximum(k, 1) * 31.25 / 150))
    tables = (k + 25) ** -0.5 / np.sum((k + 25) ** -0.5), band[:, None] == np.arange(15), MEL_FILTERS
    return tuple(torch.tensor(table, dtype=torch.float32, device=device) for table in tables)


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Re(a conj(b)), for spectra whose parts lie along the last axis but one."""
    return torch.addcmul(a[..., 0, :] * b[..., 0, :], a[..., 1, :], b[..., 1, :])


def sound_loss(masked: Tensor, noisy: Tensor, clean: Tensor, weights: LossWeights) -> Tensor:
    """The mean over clips. Arrays are (time, clips, ...).

    Errors are taken as logarithms per clip, so that a decibel counts the same at every SNR, above a floor
    that keeps clean clips from dominating.
    """
    bin_weights, third_octaves, mel_bands = _tables(masked.device)
    with torch.no_grad():
        target, clean_power = torch.lerp(clean, noisy, RESIDUAL_NOISE), dot(clean, clean)
        power, target_power, cross = (
            dot(noisy, noisy) + 1e-12,
            dot(target, target) + 1e-12,
            dot(noisy, target),
        )
        magnitude, target_magnitude = power.sqrt(), target_power.sqrt()
        # Where the phase is wrong, less of the bin is worth keeping.
        wanted_root = (0.8 * target_magnitude + 0.2 * cross / magnitude).sqrt()
        root_floor, power_floor = 3e-4 * (magnitude @ bin_weights).mean(0), 2e-4 * power.mean((0, 2))
    kept_power = dot(masked, masked)

    loudness_error = (((kept_power + 1e-12).sqrt().sqrt() - wanted_root).square() @ bin_weights).mean(0)
    waveform_error = (masked - target).square().sum(2).mean((0, 2))
    correlation = _envelope_correlation(
        kept_power @ third_octaves, target_power @ third_octaves, power @ third_octaves
    )
    return (
        (loudness_error + root_floor).log()
        + weights.waveform * (waveform_error + power_floor).log()
        - weights.envelope * correlation
        + weights.disturbance * disturbance(kept_power, clean_power) * (clean_power.mean((0, 2)) > 0.01)
        + weights.lost_speech * _lost_speech(kept_power @ mel_bands, clean_power @ mel_bands)
        + weights.first_word
        * _first_word_loss(
            *(part[:FIRST_WORD_FRAMES].sum((0, 2)) for part in (kept_power, clean_power, power))
        )
    ).mean()


def _lost_speech(kept: Tensor, clean: Tensor) -> Tensor:
    """Recognisers mind a missing sound more than an added one. PESQ is the other way round."""
    floor = WEAKEST_SPEECH * clean.mean((0, 2), keepdim=True) + 1e-4
    return ((clean + floor) / (kept + floor)).log().relu().square().mean((0, 2))


def _first_word_loss(kept: Tensor, clean: Tensor, noisy: Tensor) -> Tensor:
    """Clear speech in the first half second must stay, though the noise is not known yet."""
    return (((clean + 1e-6) / (kept + 1e-6)).log() - 0.15).relu() * (clean > 0.8 * noisy)


def _envelope_correlation(kept: Tensor, target: Tensor, noisy: Tensor) -> Tensor:
    """STOI's core: how alike the bands' envelopes are over short stretches that hold speech."""
    ours, theirs = ((band + 1e-9).sqrt().unfold(0, ENVELOPE_FRAMES, 10) for band in (kept, target))
    has_speech = theirs.square().mean((2, 3)) > 3e-3 * noisy.mean((0, 2))
    ours, theirs = ours - ours.mean(3, keepdim=True), theirs - theirs.mean(3, keepdim=True)
    correlation = (ours * theirs).sum(3) * (ours.square().sum(3) * theirs.square().sum(3) + 1e-12).rsqrt()
    return (correlation.mean(2) * has_speech).mean(0)
