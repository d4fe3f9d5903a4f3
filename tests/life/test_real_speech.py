"""People's voices, from two of Debian's packages. The other tests have only the demo's synthetic one."""

import os
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtmask
from rtmask.estimators import NAMES
from rtmask.lab.scores import si_sdr
from tests.signals import in_noise, level_db

TALKERS = {  # A package, and its files.
    "speaker test, 48 kHz": ("alsa-utils", "sounds/alsa/*_*.wav"),
    "audiobook": ("pocketsphinx-testdata", "pocketsphinx/test/data/librivox/*0.wav"),
    "playing cards": ("pocketsphinx-testdata", "pocketsphinx/test/data/cards/*.wav"),
}
# The least gain in SI-SDR, in dB, and the least HIT-FA. The audiobook is the hardest.
LEAST = {"spp": (2.4, 29), "gmm": (2.9, 54), "svm": (2.6, 38), "net": (5.0, 64)}

pytestmark = pytest.mark.parametrize("estimator", NAMES)


@pytest.fixture(params=TALKERS, scope="module")
def talker(request):
    package, pattern = TALKERS[request.param]
    if not (paths := sorted(Path("/usr/share").glob(pattern))):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs Debian's {package}")
    clips, rates = zip(*(soundfile.read(path, dtype="float32") for path in paths), strict=True)
    return np.concatenate([clip - clip.mean() for clip in clips])[: 12 * rates[0]], rates[0]


def test_a_clean_voice_passes(estimator, talker):
    clean, rate = talker
    out = rtmask.enhance(clean, rate, estimator=estimator)
    assert abs(level_db(out, clean)) < 0.5
    assert si_sdr(clean, out) > 15  # The rooms' own noise goes.


def test_a_voice_in_noise_is_found_and_gets_cleaner(estimator, talker):
    clean, rate = talker
    noisy, (least_gain_db, least_hit_minus_fa) = in_noise(clean, 0), LEAST[estimator]
    assert si_sdr(clean, rtmask.enhance(noisy, rate, estimator=estimator)) > least_gain_db
    mask = rtmask.estimate_mask(noisy, rate, estimator=estimator)
    assert (
        rtmask.score_mask(mask, rtmask.ideal_mask(clean, noisy - clean, rate)).hit_minus_fa
        > least_hit_minus_fa
    )
