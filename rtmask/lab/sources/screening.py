"""Which clips are good enough to be targets, and the removal of their own noise."""

import numpy as np
import scipy.ndimage
import scipy.signal
from numpy.typing import NDArray

from rtmask.dsp.plan import frame_samples
from rtmask.lab.corpus import Signal
from rtmask.lab.spectra import power_spectra

LEAST_RANGE_DB = 38  # From the quietest frames to the loud ones.
QUIET_SHARE = 0.08
MOST_CLIPPED_SHARE = 1e-3
TREBLE_HZ = (12_500, 14_000)
LEAST_TREBLE_DB = -65  # In those bins, beside the mean bin below 4 kHz.
OVERSUBTRACTION = 2.5
SUBTRACTION_ENDS_HZ = (6000, 10_000)  # Above, it would take a vowel's faint treble with the floor.
LEAST_GAIN = 0.05
MARGIN_FRAMES = 12  # Of silence that is left on either side.
RMS = 0.05
VOWEL_BINS, VOWEL_RANGE_DB = slice(5, 40), 24  # 150 to 1250 Hz.
HISS_BINS, HISS_RANGE_DB = slice(112, None), 42  # From 3.5 kHz, where a breath is weak.
VOWEL_FRAMES, CLOSURE_FRAMES = 4, 4
ONSET_FRAMES, CODA_FRAMES = 16, 28  # The longest clusters of consonants.
RISE_FRAMES, DECAY_FRAMES = 4, 10


def is_whole_band(samples: Signal, rate: int) -> bool:
    spectrum, bin_hz = power_spectra(samples, rate).sum(axis=0), rate / frame_samples(rate)
    low, high = (round(hz / bin_hz) for hz in TREBLE_HZ)
    return bool(spectrum[low:high].mean() > 10 ** (LEAST_TREBLE_DB / 10) * spectrum[:128].mean())


def levelled(samples: Signal) -> Signal:
    return samples * np.float32(min(RMS / (samples.std() + 1e-20), 0.98 / np.abs(samples).max()))


def _widened(flags: NDArray[np.bool_], before: int, after: int) -> NDArray[np.bool_]:
    return np.convolve(flags, np.ones(before + after + 1))[before:][: len(flags)] > 0


def _words(power: Signal, loud: float) -> NDArray[np.bool_]:
    """Vowels, and the consonants that join on to them. The rest are breaths, bumps and the mouse's clicks."""
    levels, hiss = power.sum(axis=0), power[HISS_BINS].sum(axis=0)
    strong = 10 ** (-VOWEL_RANGE_DB / 10) * loud
    vowels = scipy.ndimage.binary_opening(power[VOWEL_BINS].sum(axis=0) > strong, np.ones(VOWEL_FRAMES))
    sounds = (levels > strong) | ((hiss > levels / 2) & (hiss > 10 ** (-HISS_RANGE_DB / 10) * loud))
    nearby = _widened(sounds, CLOSURE_FRAMES, CLOSURE_FRAMES) & _widened(vowels, ONSET_FRAMES, CODA_FRAMES)
    return _widened(sounds & scipy.ndimage.binary_propagation(vowels, mask=nearby), RISE_FRAMES, DECAY_FRAMES)


def clean_speech(samples: Signal, rate: int) -> Signal | None:
    """The words alone, with no rumble, and with the floor subtracted. None if it is noisy or clipped."""
    frame = frame_samples(rate)
    if len(samples) < 8 * frame or np.mean(np.abs(samples) > 0.98) > MOST_CLIPPED_SHARE:
        return None
    spectra = scipy.signal.stft(samples, nperseg=frame)[2]
    spectra[:2] = 0
    power = spectra.real**2 + spectra.imag**2
    levels = power.sum(axis=0)
    loud = np.quantile(levels, 0.95)
    sounding = levels > 1e-9 * loud  # Digital silence says nothing about the floor.
    quiet = sounding & (levels <= np.quantile(levels[sounding], QUIET_SHARE))
    if loud < 10 ** (LEAST_RANGE_DB / 10) * levels[quiet].max():
        return None
    floor = scipy.ndimage.uniform_filter1d(power[:, quiet].mean(axis=1), 3)[:, None]
    floor *= np.interp(np.arange(len(floor)) * rate / frame, SUBTRACTION_ENDS_HZ, (1, 0))[:, None]
    smooth = scipy.ndimage.convolve(power, np.full((3, 3), 1 / 9))
    spectra *= np.clip(1 - OVERSUBTRACTION * floor / (smooth + np.float32(1e-30)), LEAST_GAIN, 1)
    if not (words := _words(power, loud)).any():
        return None
    spectra *= 1e-3 ** (1 - scipy.ndimage.uniform_filter1d(_widened(words, 1, 2).astype(np.float32), 5))
    first, last = np.flatnonzero(words & (levels > 1e-3 * loud))[[0, -1]]
    kept = spectra[:, max(first - MARGIN_FRAMES, 0) : last + MARGIN_FRAMES]
    return scipy.signal.istft(kept)[1]
