"""Segments: connected regions of units that one source dominates, and the vote that relabels them.

A segmentation is an integer array of the shape (frames, channels), with 0 outside every segment.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from rtmask.lab.corpus import RATE
from rtmask.lab.grids import MARGIN, Array, grid_named
from rtmask.lab.han_wang.periodicity import HOP

Segments = NDArray[np.int32]

INTENSITY_RATE_HZ = 400
FRONT_SAMPLES = 8  # Onsets in neighbouring channels belong together within 20 ms.
FEWEST_FRONT_CHANNELS = 6
_BLOCK = RATE // INTENSITY_RATE_HZ
_LOW_PASSES = [signal.butter(2, hz, fs=INTENSITY_RATE_HZ, output="sos") for hz in (30, 14)]


def voiced_segments(similarity: Array, voiced: NDArray[np.bool_], threshold: float) -> Segments:
    """Connected voiced units whose correlogram is like that of the channel above or below."""
    alike = (similarity > threshold) & voiced[:, None]
    return ndimage.label(np.pad(alike, ((0, 0), (0, 1))) | np.pad(alike, ((0, 0), (1, 0))))[0]


def _intensity_slopes(responses: Array) -> NDArray[np.float64]:
    """The change of each channel's smoothed level, in dB, at 400 Hz."""
    blocks = (responses.shape[1] - 2 * MARGIN) // _BLOCK
    rows = responses[:, MARGIN : MARGIN + blocks * _BLOCK].reshape(len(responses), blocks, _BLOCK, -1)
    mean = np.full(_BLOCK, 1000 / _BLOCK, np.float32)  # The 1 in the logarithm is for an RMS of 1000.
    rectified = grid_named("gammatone").by_channel(np.stack([mean @ np.maximum(group, 0) for group in rows]))
    intensity = 20 * np.log10(1 + np.abs(signal.sosfiltfilt(_LOW_PASSES[0], rectified, axis=0)))
    smoothed = ndimage.gaussian_filter1d(signal.sosfiltfilt(_LOW_PASSES[1], intensity, axis=0), 2, axis=1)
    return np.gradient(smoothed, axis=0)


def onset_segments(responses: Array) -> Segments:
    """Hu & Wang's (2007), at one scale: from a front of onsets to each channel's next offset or onset."""
    slopes = _intensity_slopes(responses)
    high, low = slopes.mean() + slopes.std(), slopes.mean() - slopes.std()
    fronts, widths = np.zeros(slopes.shape, np.int32), [0]
    below: dict[int, int] = {}  # The front of each onset in the channel below.
    for c, slope in enumerate(slopes.T):
        onsets, offsets = signal.find_peaks(slope, high)[0], signal.find_peaks(-slope, -low)[0]
        ends = np.sort(np.concatenate([onsets, offsets, [len(slope)]]))
        here = {}
        for onset, end in zip(onsets.tolist(), ends[np.searchsorted(ends, onsets, "right")], strict=True):
            near = (onset + step for step in sorted(range(-FRONT_SAMPLES, FRONT_SAMPLES + 1), key=abs))
            front = next((below.pop(time) for time in near if time in below), len(widths))
            if front == len(widths):
                widths.append(0)
            widths[front] += 1
            here[onset] = fronts[onset:end, c] = front
        below = here
    frames, step = grid_named("gammatone").frames_in(responses.shape[1] - 2 * MARGIN), HOP // _BLOCK
    at_centres = fronts[step::step][:frames]
    return np.where(np.array(widths)[at_centres] >= FEWEST_FRONT_CHANNELS, at_centres, 0)


def relabel(mask: NDArray[np.bool_], segments: Segments, energy: NDArray[Any]) -> NDArray[np.bool_]:
    """Set a segment to 1 if its units labelled 1 hold over half of its energy. Others keep their labels."""
    passed, whole = (np.bincount(segments.ravel(), part.ravel(), 1) for part in (energy * mask, energy))
    return mask | ((segments > 0) & (passed > whole / 2)[segments])


def drop_short_regions(mask: NDArray[np.bool_], shortest_frames: int) -> NDArray[np.bool_]:
    """Clear the connected regions of ones that are too brief to be speech."""
    regions = ndimage.label(mask)[0]
    spans = np.array([0] + [frames.stop - frames.start for frames, _ in ndimage.find_objects(regions)])
    return mask & (spans >= shortest_frames)[regions]
