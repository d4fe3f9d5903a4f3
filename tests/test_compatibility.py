"""What release 0.1.0 stored still opens, and what its manual named still imports.

data/format-1 holds its four shipped models, and two tiny published systems that it trained on the demo
sentence. The scores are the ones that it gave.
"""

import functools
import importlib
import lzma
from pathlib import Path

import numpy as np
import pytest

import rtmask
from rtmask.lab.han_wang.systems import load_system
from rtmask.lab.scores import si_sdr
from tests.signals import RATE, in_noise, speech

STORED = Path(__file__).parent / "data/format-1"
MODEL_SCORES_DB = {"spp": 8.87, "gmm": 10.07, "svm": 10.22, "net": 12.52}  # The input scores 2.49.
SYSTEM_SCORES_DB = {"han-wang": 9.91, "ams-gmm": 6.51}
NAMES = {
    "rtmask": "enhance Stream estimate_mask ideal_mask score_mask apply_mask ams_features train_model Mask "
    "MaskScore Stream.process Stream.flush Stream.reset Stream.delay Stream.speech_probability Stream.rate "
    "Stream.channels",
    "rtmask.lab.han_wang.systems": "load_system System.mask System.separate System.save System.grid",
    "rtmask.lab.han_wang.training": "train_system",
    "rtmask.dsp.bands": "band_mean",
    "rtmask.dsp.frame": "BINS",
    "rtmask.estimators.interface": "Estimator Model Model.blank",
    "rtmask.estimators.model_file": "shipped_model",
    # It called these internal, and had them in rtmask.dsp. CHANGELOG.md gives the step.
    "rtmask.kernels.memory": "floats_at layout",
    "rtmask.kernels.simd": "lanes maximum",
}


def score_db(separate):
    clean = np.pad(speech(), (RATE // 2, 0))
    mixtures = [in_noise(clean, snr_db, pole=pole) for snr_db, pole in ((0, 0.3), (5, 0.9))]
    return np.mean([si_sdr(clean, separate(mixture, RATE)) for mixture in mixtures])


def unpacked(name, folder):
    (path := folder / f"{name}.npz").write_bytes(lzma.decompress((STORED / f"{name}.npz.xz").read_bytes()))
    return path


@pytest.mark.parametrize("name", MODEL_SCORES_DB)
def test_a_model_of_format_1_scores_as_it_did(name):
    score = score_db(functools.partial(rtmask.enhance, model=STORED / f"{name}.npz"))
    assert score == pytest.approx(MODEL_SCORES_DB[name], abs=0.5)


@pytest.mark.parametrize("name", SYSTEM_SCORES_DB)
def test_a_system_of_format_1_scores_as_it_did_and_is_saved_whole(name, tmp_path):
    system = load_system(path := unpacked(name, tmp_path))
    assert score_db(system.separate) == pytest.approx(SYSTEM_SCORES_DB[name], abs=0.5)
    system.save(tmp_path / "again")
    with np.load(path) as before, np.load(tmp_path / "again") as after:
        np.testing.assert_equal(dict(after), dict(before))


@pytest.mark.parametrize(
    ("key", "damage"),
    [
        ("20.support_vectors", lambda array: array[:, :5]),
        ("20.coefficients", lambda array: array[1:]),
        ("20.coefficients", lambda array: array[:, None]),
        ("20.centre", lambda array: array[:1]),
        ("20.scale", lambda array: array.astype(str)),
        ("tracker.lag_rewards", lambda array: array * np.nan),
    ],
)
def test_a_system_whose_arrays_do_not_fit_is_refused(key, damage, tmp_path):
    with np.load(unpacked("han-wang", tmp_path)) as arrays:
        np.savez(tmp_path / "damaged.npz", **dict(arrays) | {key: damage(arrays[key])})
    with pytest.raises(ValueError, match="is damaged"):
        load_system(tmp_path / "damaged.npz")


@pytest.mark.parametrize("module", NAMES)
def test_the_names_in_the_manual_import(module):
    for name in NAMES[module].split():
        assert functools.reduce(getattr, name.split("."), importlib.import_module(module)) is not None
