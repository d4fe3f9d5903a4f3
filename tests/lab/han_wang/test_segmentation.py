import numpy as np
from scipy import signal

from rtmask.lab.grids import grid_named
from rtmask.lab.han_wang.segmentation import drop_short_regions, onset_segments, relabel, voiced_segments
from tests.signals import RATE, noise


def test_voiced_segments_are_connected_units_that_are_like_a_neighbour():
    similarity = np.array([[1, 0, 0, 1], [0, 1, 0, 0], [1, 1, 1, 1], [0, 0.9, 0, 1]])
    segments = voiced_segments(similarity, np.array([True, True, False, True]), 0.95)
    assert segments.tolist() == [[1, 1, 0, 2, 2], [0, 1, 1, 0, 0], [0, 0, 0, 0, 0], [0, 0, 0, 3, 3]]


def test_a_burst_is_one_segment_from_its_onset_to_its_offset():
    grid, sound = grid_named("gammatone"), 0.02 * np.sin(np.outer(np.arange(RATE), [0.03, 0.1, 0.3])).sum(1)
    sound += 0.01 * noise(RATE, 1, pole=0)
    treble = signal.butter(8, 3000, "highpass", fs=RATE, output="sos")
    sound[6400:9600] += 3 * signal.sosfilt(treble, noise(3200, pole=0)) * signal.windows.tukey(3200, 0.05)
    segments = onset_segments(grid.responses(sound.astype(np.float32)))
    burst = segments == segments[50, 56]
    assert segments[50, 56] > 0
    assert burst[41:58, 50:].all()
    assert not (burst[:37].any() or burst[62:].any() or burst[:, :25].any())


def test_the_vote_is_by_energy_and_only_turns_units_on():
    segments = np.array([[1, 2, 0]] * 5)
    mask = np.array([[1, 0, 1], [0, 1, 1], [0, 1, 1], [0, 1, 1], [0, 1, 0]], bool)
    energy = np.array([[9, 9, 1]] + [[1, 1, 1]] * 4)
    assert relabel(mask, segments, energy).T.tolist() == [[1] * 5, [0, 1, 1, 1, 1], [1, 1, 1, 1, 0]]


def test_short_regions_are_dropped():
    mask = np.array([[1, 0, 0, 1], [1, 1, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0]], bool)
    assert drop_short_regions(mask, 3).tolist() == [[1, 0, 0, 0], [1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert np.array_equal(drop_short_regions(mask, 1), mask)
