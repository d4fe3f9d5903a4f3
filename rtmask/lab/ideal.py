"""The ideal binary mask: 1 in the units where the speech beats the noise by the local criterion."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rtmask.dsp.bands import BAND_CENTRES_HZ, mel_edges_hz, triangles
from rtmask.dsp.frame import CORE_BINS
from rtmask.dsp.plan import frame_samples
from rtmask.lab.corpus import to_core_rate
from rtmask.lab.grids import ideal_mask_on
from rtmask.lab.spectra import power_spectra
from rtmask.mask import Mask, frame_times
from rtmask.options import checked_rate
from rtmask.stream import as_floats, channels_of, checked_audio, strongest_channel

LOCAL_CRITERION_DB = -5.0
GRIDS = ("mel", "gammatone", "kim")
_CHUNK_FRAMES = 1024


def band_energies(audio: NDArray[Any], rate: int, margins: bool = False) -> NDArray[np.float32]:
    """The energy of checked audio in each unit, summed over its channels, as (frames, bands).

    With `margins`, a first and a last band hold what the mel triangles leave below and above them.
    """
    points = frame_samples(rate)
    hop, bins = points // 2, min(points // 2, CORE_BINS)
    edges_hz = np.r_[-1e9, mel_edges_hz(), 1e9] if margins else mel_edges_hz()
    weights = triangles(edges_hz, np.arange(bins) * rate / points).astype(np.float32)
    energies = np.zeros((max(len(audio) // hop - 1, 0), len(edges_hz) - 2), np.float32)
    for first in range(0, len(energies), _CHUNK_FRAMES):
        chunk = as_floats(audio[first * hop : (first + _CHUNK_FRAMES + 1) * hop])
        for channel in chunk.reshape(len(chunk), -1).T:
            energies[first : first + _CHUNK_FRAMES] += power_spectra(channel, rate)[:, :bins] @ weights
    return energies


def ideal_mask(
    speech: ArrayLike,
    noise: ArrayLike,
    rate: int,
    *,
    local_criterion_db: float | None = None,
    grid: str = "mel",
) -> Mask:
    """The ideal binary mask of the mixture `speech + noise`.

    local_criterion_db: the SNR that a unit must exceed. Default: -5 dB; for "kim", its own two.
    grid: "mel" has the frames and bands of `estimate_mask`. "gammatone" is Han & Wang's (64 channels, 10 ms
        apart) and "kim" that of Kim et al. (25 Butterworth bands); these two take the strongest channel.
    """
    rate, speech, noise = checked_rate(rate), checked_audio(speech), checked_audio(noise)
    if (len(speech), channels_of(speech)) != (len(noise), channels_of(noise)):
        raise ValueError(f"speech and noise must have the same shape, not {speech.shape} and {noise.shape}")
    if grid not in GRIDS:
        raise ValueError(f"grid must be one of {', '.join(GRIDS)}, not {grid!r}")
    if local_criterion_db is not None and not math.isfinite(local_criterion_db):
        raise ValueError(f"local_criterion_db must be a finite number, not {local_criterion_db!r}")
    if not (np.isfinite(speech).all() and np.isfinite(noise).all()):
        raise ValueError("speech and noise must not hold NaN or infinity")
    if grid != "mel":
        parts = [as_floats(part).reshape(len(part), channels_of(part)) for part in (speech, noise)]
        channel = strongest_channel(parts[0] + parts[1])
        voice, rest = [to_core_rate(np.ascontiguousarray(part[:, channel]), rate) for part in parts]
        return ideal_mask_on(grid, voice, rest, local_criterion_db)
    return _mel_mask(
        speech, noise, rate, LOCAL_CRITERION_DB if local_criterion_db is None else local_criterion_db
    )


def whole_band_ideal_mask(speech: NDArray[Any], noise: NDArray[Any], rate: int) -> Mask:
    """The mel grid's with a band beyond each end, to listen through.

    The grid starts at 80 Hz, so a rumble would otherwise pass whenever the lowest band holds speech.
    """
    return _mel_mask(speech, noise, rate, LOCAL_CRITERION_DB, margins=True)


def _mel_mask(
    speech: NDArray[Any], noise: NDArray[Any], rate: int, criterion_db: float, margins: bool = False
) -> Mask:
    criterion, points = np.float64(10 ** (criterion_db / 10)), frame_samples(rate)
    binary = band_energies(speech, rate, margins) > criterion * band_energies(noise, rate, margins)
    times = frame_times(len(speech), rate, points, points // 2)
    return Mask(
        binary.astype(np.float32), binary, times, mel_edges_hz() if margins else BAND_CENTRES_HZ.copy()
    )
