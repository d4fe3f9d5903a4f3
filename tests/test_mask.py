import numpy as np
import pytest

import rtmask
from tests.signals import RATE, level_db, noisy


@pytest.mark.parametrize(
    ("rate", "channels", "options"),
    [
        (16000, None, {}),
        (16000, None, {"mask": "binary", "max_attenuation": 12}),
        (48000, 2, {"estimator": "net", "lookahead": 1}),
        (96000, 1, {"estimator": "gmm"}),
    ],
)
def test_the_gains_on_a_plain_stft_give_what_enhance_gives(rate, channels, options):
    audio = noisy(2, rate, channels)
    mask = rtmask.estimate_mask(audio, rate, gain=True, **options)
    hop = len(mask.bin_frequencies) - 1
    assert mask.bin_frequencies[[0, -1]] == pytest.approx([0, rate / 2])
    assert mask.gain.shape == (len(mask.times), hop + 1, *audio.shape[1:])
    window, out = np.sin(np.pi * np.arange(2 * hop) / (2 * hop)), np.zeros(audio.shape)
    for frame, gain in enumerate(mask.gain):
        part = slice(frame * hop, (frame + 2) * hop)
        out[part] += (np.fft.irfft(np.fft.rfft(audio[part].T * window) * gain.T) * window).T
    expected, inner = rtmask.enhance(audio, rate, **options), slice(hop, len(mask.times) * hop)
    assert level_db((out - expected)[inner], expected[inner]) < -80


def test_gains_come_only_when_asked_for():
    assert rtmask.estimate_mask(noisy(), RATE).gain is None
    assert rtmask.estimate_mask(np.zeros(0), RATE, gain=True).gain.shape == (0, 257)
