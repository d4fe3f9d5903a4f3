"""How far a masked spectrum is from the clean one."""

import functools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rtmask.dsp.bands import mel_edges_hz, triangles
from rtmask.dsp.frame import CORE_BINS, CORE_RATE_HZ
from rtmask.lab.training.disturbance import disturbance

COMPRESSION = 0.3  # Magnitudes to this power grow about as loudness does.
COMPLEX_SHARE = 0.25  # Of the spectral error. The rest ignores the phase.
LEAST_SPECTRAL_ERROR = 3e-4  # These two keep clips that are nearly right from ruling the gradient.
LEAST_WAVEFORM_ERROR = 2e-4
FIRST_WORD_FRAMES = 31
ENVELOPE_FRAMES = 24  # 384 ms, as in STOI.
WEAKEST_SPEECH = 3e-3  # Of the mean band's power. What is weaker is not missed.
AFFORDABLE_NEPERS = 0.2
UPPER_BAND_BINS = 32
MEL_FILTERS = triangles(mel_edges_hz(), np.arange(CORE_BINS) * CORE_RATE_HZ / (2 * CORE_BINS))


class LossWeights(NamedTuple):
    spectrum: float = 10.0
    waveform: float = 2.0
    envelope: float = 16.0
    first_word: float = 3.0
    lost_speech: float = 0.0
    disturbance: float = 0.0
    lost_voice: float = 0.0
    left_noise: float = 0.0


@functools.cache
def _tables(device: torch.device) -> tuple[Tensor, ...]:
    """Weights that favour the low bins; third-octave bands from 150 Hz; mel bands."""
    k = np.arange(CORE_BINS)
    band = np.round(3 * np.log2(np.maximum(k, 1) * 31.25 / 150))
    tables = (k + 25) ** -0.5 / np.sum((k + 25) ** -0.5), band[:, None] == np.arange(15), MEL_FILTERS
    return tuple(torch.tensor(table, dtype=torch.float32, device=device) for table in tables)


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Re(a conj(b)), for spectra whose parts lie along the last axis but one."""
    (a_real, a_imaginary), (b_real, b_imaginary) = a.unbind(-2), b.unbind(-2)
    return torch.addcmul(a_real * b_real, a_imaginary, b_imaginary)


def sound_loss(masked: Tensor, noisy: Tensor, clean: Tensor, weights: LossWeights) -> Tensor:
    """The mean over clips. Spectra are (time, clips, real and imaginary, core bins), at about unit power.

    Errors are taken as logarithms per clip, so that a decibel counts the same at every SNR.
    """
    bin_weights, third_octaves, mel_bands = _tables(masked.device)
    power, clean_power = dot(noisy, noisy), dot(clean, clean)
    kept_power, cross = masked.square().sum(2), (masked * clean).sum(2)

    error = (spectral_error(kept_power, clean_power, cross) @ bin_weights).mean(0)
    waveform_error = (kept_power.mean((0, 2)) - 2 * cross.mean((0, 2)) + clean_power.mean((0, 2))).relu()
    kept_bands, clean_bands, bands = (part @ third_octaves for part in (kept_power, clean_power, power))
    first_words = (part[:FIRST_WORD_FRAMES].sum((0, 2)) for part in (kept_bands, clean_bands, bands))
    return (
        weights.spectrum * (error + LEAST_SPECTRAL_ERROR).log()
        + weights.waveform * (waveform_error + LEAST_WAVEFORM_ERROR * power.mean((0, 2)) + 1e-9).log()
        - weights.envelope * _envelope_correlation(kept_bands, clean_bands, bands)
        + weights.lost_speech * _lost_speech(kept_power @ mel_bands, clean_power @ mel_bands)
        + weights.disturbance * disturbance(kept_power, clean_power) * (clean_power.mean((0, 2)) > 0.01)
        + weights.first_word * _first_word_loss(*first_words)
    ).mean()


def frame_loss(masked: Tensor, noisy: Tensor, clean: Tensor, floor: float, weights: LossWeights) -> Tensor:
    """What the ear minds at any level, and a loss over whole clips overlooks.

    A frame in which the voice leads must keep its level, be it a whisper or a word's start. A pause in which
    the noise is no louder than usual must lie on the floor.
    """
    kept, voice, noise = (
        torch.linalg.vector_norm(part, dim=(2, 3)) ** 2 + 1e-9 for part in (masked, clean, noisy - clean)
    )
    lost_voice = ((voice / kept).log() - AFFORDABLE_NEPERS).relu() * (voice > noise)
    is_pause = (voice < 0.03 * noise) & (noise < 2 * noise.quantile(0.2, 0))
    left_noise = (kept / (floor**2 * noise)).log().relu() * is_pause
    return weights.lost_voice * lost_voice.mean() + weights.left_noise * left_noise.mean()


def upper_loss(gain: Tensor, noisy: Tensor, clean: Tensor, weights: LossWeights) -> Tensor:
    """For a gain on the bins above the core. A penalty for lost speech alone would leave a hiss there."""
    power, clean_power = dot(noisy, noisy), dot(clean, clean)
    kept_power, cross = gain.square() * power, gain * dot(noisy, clean)
    error = spectral_error(kept_power, clean_power, cross).mean((0, 2))
    waveform_error = (kept_power.mean((0, 2)) - 2 * cross.mean((0, 2)) + clean_power.mean((0, 2))).relu()
    excess = _excess(*(part.unflatten(2, (-1, UPPER_BAND_BINS)).sum(3) for part in (kept_power, clean_power)))
    return (
        weights.spectrum * (error + LEAST_SPECTRAL_ERROR).log()
        + weights.waveform * (waveform_error + LEAST_WAVEFORM_ERROR * power.mean((0, 2)) + 1e-8).log()
        + weights.lost_speech * (-excess).relu().square().mean((0, 2))
        + weights.left_noise * excess.relu().square().mean((0, 2))
    ).mean()


def spectral_error(kept_power: Tensor, clean_power: Tensor, cross: Tensor) -> Tensor:
    """Each bin's squared error after compression. `cross` is the two spectra's `dot`.

    The complex error is the magnitudes' plus 2 |kept| |clean| (1 - cos(the angle between them)).
    """
    kept_power, clean_power = kept_power + 1e-14, clean_power + 1e-14
    kept, clean = ((COMPRESSION / 2 * power.log()).exp() for power in (kept_power, clean_power))
    cosine = cross * clean_power.rsqrt() * kept_power.rsqrt()
    return torch.addcmul((kept - clean).square(), kept * (2 * COMPLEX_SHARE * clean), 1 - cosine)


def _excess(kept: Tensor, clean: Tensor) -> Tensor:
    """How far each band's power lies over the clean speech's, in nepers."""
    floor = WEAKEST_SPEECH * clean.mean((0, 2), keepdim=True) + 1e-4
    return ((kept + floor) / (clean + floor)).log()


def _lost_speech(kept: Tensor, clean: Tensor) -> Tensor:
    """Doubt leaves holes in the spectrum. This keeps each band's energy, yet lets a harmonic's sides go."""
    return (-_excess(kept, clean)).relu().square().mean((0, 2))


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
