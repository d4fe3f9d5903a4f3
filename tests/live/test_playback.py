import numpy as np
import pytest

from rtmask.files.source import Source
from rtmask.live.playback import converted_blocks, routing
from tests.live.rooms import clicks, tone


@pytest.mark.parametrize("channels", [1, 2, 3, 6, 32])
@pytest.mark.parametrize("device_channels", [1, 2])
def test_folding_leaves_no_channel_out_and_cannot_clip(channels, device_channels):
    weights = routing(channels, device_channels)
    assert weights.shape == (channels, min(channels, device_channels))
    assert weights.any(axis=1).all() and weights.sum(axis=0) == pytest.approx(1)
    if weights.shape[1] == 2:
        assert weights[0, 1] == weights[1, 0] == 0 and np.array_equal(weights[2:, 0], weights[2:, 1])


def test_a_resampled_file_is_whole_and_seamless():
    audio = (tone(2, rate=22050)[:, None] * 32768).astype(np.int16)
    source = Source(22050, 1, blocks=lambda: iter(np.array_split(audio, 37)))
    played = np.concatenate(list(converted_blocks(source, routing(1, 2), 48000)))[:, 0]
    assert len(played) == 96000 and clicks(played[500:-500], rate=48000).max() < 1e-4
    np.testing.assert_allclose(played[500:-500], tone(2, rate=48000)[500:-500], atol=1e-3)
