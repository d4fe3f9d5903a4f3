import io
import pickle
import zipfile

import numpy as np
import pytest

import rtmask
from rtmask.estimators import NAMES
from rtmask.estimators.model_file import SHIPPED, load_model, save_model, shipped_model
from tests.signals import RATE, noisy


def altered(tmp_path, **changes):
    arrays = dict(np.load(SHIPPED / "spp.npz")) | changes
    np.savez(tmp_path / "mine.npz", **{name: value for name, value in arrays.items() if value is not None})
    return tmp_path / "mine.npz"


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_sounds_the_same_and_names_its_own_estimator(tmp_path, name):
    save_model(shipped_model(name), tmp_path / "model")
    expected = rtmask.enhance(noisy(), RATE, estimator=name)
    np.testing.assert_array_equal(rtmask.enhance(noisy(), RATE, model=tmp_path / "model"), expected)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_pickled_stream_carries_its_model(tmp_path):
    path = altered(tmp_path, thresholds=np.full(3, 0.9, np.float32))
    stream = rtmask.Stream(RATE, model=path, mask="binary")
    saved = pickle.dumps(stream)
    path.unlink()
    np.testing.assert_array_equal(pickle.loads(saved).process(noisy()), stream.process(noisy()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 3}, "newer than this rtmask"),
        ({"estimator": "gmm"}, "for the estimator 'gmm', not 'spp'"),
        ({"settings": '{"rate_hz": 8000}'}, "trained for other settings"),
        ({"thresholds": None}, "damaged"),
        ({"thresholds": np.ones(3, np.float32)}, "not between 0 and 1"),
        ({"thresholds": np.full(2, 0.5, np.float32)}, "wrong shape"),
        ({"gain_rule.bin_bias": np.full(256, np.nan, np.float32)}, "gain_rule.bin_bias"),
        ({"thresholds": np.array([print, print, print])}, "damaged"),
        ({"padding": np.zeros(65_000_000, np.uint8)}, "larger than a model can be"),
    ],
)
def test_a_wrong_file_is_refused_by_name(tmp_path, changes, message):
    with pytest.raises(ValueError, match=rf"mine\.npz .*{message}"):
        rtmask.Stream(RATE, estimator="spp", model=altered(tmp_path, **changes))


def test_damage_anywhere_is_refused_or_harmless(tmp_path):
    whole, rng, path = (SHIPPED / "spp.npz").read_bytes(), np.random.default_rng(0), tmp_path / "mine.npz"
    refused = 0
    for trial in range(600):
        damaged = bytearray(whole if trial % 5 else whole[: rng.integers(1, len(whole))])
        damaged[rng.integers(len(damaged))] ^= 1 << int(rng.integers(8))
        path.write_bytes(damaged)
        try:
            model = load_model(path)
        except ValueError as error:
            assert "mine.npz" in str(error)
            refused += 1
        else:
            assert model.gain_rule == shipped_model("spp").gain_rule
    assert refused > 400


def test_an_array_that_claims_to_be_huge_is_refused(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**14,)})
    with zipfile.ZipFile(altered(tmp_path, thresholds=None), "a") as archive:
        archive.writestr("thresholds.npy", header.getvalue())
    with pytest.raises(ValueError, match="damaged"):
        load_model(tmp_path / "mine.npz")
