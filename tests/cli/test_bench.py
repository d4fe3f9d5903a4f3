import pytest

from tests.lab.helpers import run


def test_the_columns_agree_with_each_other(capsys):
    assert run("bench", "--estimator", "spp", "--rate", 8000, "--channels", 2, "--delay-ms", 8) is None
    text = capsys.readouterr().out
    assert "8000 Hz with 2 channel" in text
    name, arrays, blocks, median_us, _, slow_us, _, share, _ = text.strip().splitlines()[-1].split()
    assert name == "spp"
    assert min(float(speed.replace(",", "").removesuffix("x")) for speed in (arrays, blocks)) > 1
    assert 0 < float(median_us) <= float(slow_us)
    assert float(share) == pytest.approx(100 * float(slow_us) / 4000, abs=0.01)  # A hop lasts 4 ms.


def test_bad_input_is_named():
    assert "estimator must be" in run("bench", "--estimator", "magic")
    assert "rate must be" in run("bench", "--rate", 100)
