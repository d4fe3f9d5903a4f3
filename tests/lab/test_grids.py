import numpy as np
import pytest
from scipy import signal

import rtmask
from rtmask.features.envelope import PITCH_BAND
from rtmask.features.gammatone import erb_centres_hz
from rtmask.lab.features import modulation_features
from rtmask.lab.grids import MARGIN, grid_named, ideal_mask_on, kim_edges_hz, with_deltas
from rtmask.lab.han_wang.periodicity import envelopes_of
from tests.signals import RATE, level_db, noise, speech

GRIDS = ("gammatone", "kim")


def tone(hz, samples=RATE // 2):
    return np.sin(2 * np.pi * hz * np.arange(samples) / RATE).astype(np.float32)


def responses(name, sound):
    grid = grid_named(name)
    return grid.by_channel(grid.responses(sound))[MARGIN:-MARGIN]


def test_centres_and_edges_have_their_known_values():
    assert erb_centres_hz()[[0, 1, 31, 62, 63]] == pytest.approx([50, 65.4, 1245.8, 7569.6, 8000], abs=0.06)
    assert kim_edges_hz(12000)[[0, 15]] == pytest.approx([69, 2186], abs=0.6)
    assert kim_edges_hz()[[0, 13, 25]] == pytest.approx([77, 2110, 8000], abs=0.6)
    assert grid_named("kim").criteria_db.tolist() == [-8] * 13 + [-16] * 12


@pytest.mark.parametrize("c", [0, 10, 31, 55, 63])
def test_the_impulse_response_is_a_gammatone_of_unit_gain(c):
    hz, n = erb_centres_hz()[c], np.arange(4000)
    decay = np.exp(-2 * np.pi * 1.019 * 24.7 * (1 + 0.00437 * hz) * n / RATE)
    expected = (n + 1.0) * (n + 2) * (n + 3) * decay * np.cos(2 * np.pi * hz * n / RATE)
    expected /= abs(expected @ np.exp(-2j * np.pi * hz * n / RATE))
    assert responses("gammatone", n == 0)[:, c] == pytest.approx(expected, abs=2e-4 * abs(expected).max())


def test_a_gammatone_is_one_erb_wide():
    impulse = responses("gammatone", np.arange(4000) == 0)[:, 10:56].astype(float)
    erb_hz = 24.7 * (1 + 0.00437 * erb_centres_hz()[10:56])
    assert np.square(impulse).sum(axis=0) * RATE / 2 == pytest.approx(erb_hz, rel=0.02)


@pytest.mark.parametrize(
    ("c", "order", "kind"), [(0, 3, "bandpass"), (17, 3, "bandpass"), (24, 6, "highpass")]
)
def test_kims_bands_are_butterworth_filters(c, order, kind):
    edges = kim_edges_hz()[c : c + 2] if kind == "bandpass" else kim_edges_hz()[c]
    expected = signal.sosfilt(signal.butter(order, edges, kind, fs=RATE, output="sos"), noise(3000))
    assert responses("kim", noise(3000))[:, c] == pytest.approx(expected, abs=2e-3 * expected.std())


def test_the_envelope_is_the_rectified_response_from_50_to_450_hz():
    sections, grid = signal.butter(2, (50, 450), "bandpass", fs=RATE, output="sos"), grid_named("gammatone")
    assert sections == pytest.approx(PITCH_BAND, rel=1e-10)
    rows = grid.responses(noise(3000))
    expected = signal.sosfilt(sections, np.maximum(grid.by_channel(rows), 0), axis=0)
    assert level_db(grid.by_channel(envelopes_of(rows)) - expected, expected) < -70


@pytest.mark.parametrize(("name", "hop"), [("gammatone", 160), ("kim", 256)])
def test_energies_are_sums_over_whole_frames(name, hop):
    sound = noise(9001)
    squares = responses(name, sound).astype(float) ** 2
    expected = [squares[start : start + 2 * hop].sum(axis=0) for start in range(0, 9002 - 2 * hop, hop)]
    np.testing.assert_allclose(grid_named(name).energies(sound), expected, rtol=1e-4)


@pytest.mark.parametrize(("name", "start", "hop"), [("gammatone", -24, 40), ("kim", 0, 64)])
def test_ams_windows_are_centred_on_their_units(name, start, hop):
    grid, sound = grid_named(name), speech()[RATE : RATE + 6400]
    padded = np.abs(grid.by_channel(grid.responses(sound)))
    smooth = signal.convolve(padded, signal.firwin(31, 2000, fs=RATE)[:, None], "same")
    expected = modulation_features(smooth[MARGIN:-MARGIN:4], hop, start, grid.frames_in(6400))
    assert level_db(grid.ams(grid.responses(sound)) - expected, expected) < -90


def test_deltas_copy_their_neighbour_at_the_borders():
    deltas = with_deltas(np.array([[1.0, 2, 4], [3, 7, 5], [0, 0, 9]])[:, :, None])
    assert deltas[:, :, 1].tolist() == [[2, 5, 1], [2, 5, 1], [-3, -7, 4]]
    assert deltas[:, :, 2].tolist() == [[1, 1, 2], [4, 4, -2], [0, 0, 9]]


@pytest.mark.parametrize(
    ("name", "criterion_db", "expected"),
    [
        ("gammatone", None, [0] * 64),
        ("gammatone", -11, [1] * 64),
        ("kim", None, [0] * 13 + [1] * 12),
        ("kim", -9, [0] * 25),
    ],
)
def test_the_ideal_mask_follows_the_local_criterion(name, criterion_db, expected):
    sound = noise(4000)
    mask = rtmask.ideal_mask(
        sound * 10 ** (-10 / 20), sound, RATE, grid=name, local_criterion_db=criterion_db
    )
    assert (mask.binary == expected).all()
    assert mask.times[:2] == pytest.approx([0.01, 0.02] if name == "gammatone" else [0.016, 0.032])


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.parametrize("samples", [0, 100, 4000])
def test_silence_is_not_speech(name, samples):
    mask = ideal_mask_on(name, np.zeros(samples, np.float32), np.zeros(samples, np.float32))
    assert mask.binary.shape == (len(mask.times), len(mask.frequencies))
    assert not mask.binary.any()


@pytest.mark.parametrize(("name", "error_db"), [("gammatone", -35), ("kim", -20)])
def test_a_mask_of_ones_gives_the_sound_back(name, error_db):
    grid, sound = grid_named(name), tone(210, 8050) + tone(1300, 8050) + tone(5000, 8050)
    out = grid.resynthesise(sound, np.ones((grid.frames_in(8050), grid.channels)))
    assert out.shape == sound.shape
    assert level_db((out - sound)[800:-800], sound) < error_db


@pytest.mark.parametrize("name", GRIDS)
def test_the_ideal_mask_removes_noise(name):
    clean = speech()[: 2 * RATE]
    hiss = noise(len(clean), pole=0) * clean.std()
    out = grid_named(name).resynthesise(clean + hiss, ideal_mask_on(name, clean, hiss, 0).binary)
    assert level_db(out - clean, clean) < -10
