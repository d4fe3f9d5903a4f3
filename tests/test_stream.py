"""Bad input, and the array interfaces' conveniences."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rtmask
from rtmask.engine import Engine
from rtmask.estimators.model_file import shipped_model
from rtmask.options import Options
from tests.signals import RATE, level_db, noise, noisy


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"audio": np.zeros((2, 1000))}, r"transposed, so pass audio\.T"),
        ({"audio": np.zeros((1, 1920))}, r"audio\.reshape\(-1, channels\)"),
        ({"audio": bytes(640)}, r"np\.frombuffer\(data, np\.int16\)"),
        ({"audio": np.zeros((1000, 33))}, "1 to 32 channels"),
        ({"audio": np.zeros((1000, 0))}, "1 to 32 channels"),
        ({"audio": np.zeros((4, 4, 4))}, r"\(samples, channels\)"),
        ({"audio": np.zeros(9, np.uint8)}, "int16 or int32, not uint8"),
        ({"audio": np.zeros(9, complex)}, "not complex128"),
        ({"audio": [1, 2, 3]}, "not int64"),
        ({"rate": 16}, "8000 to 192000"),
        ({"rate": 192001}, "8000 to 192000"),
        ({"rate": 16000.5}, "whole number"),
        ({"rate": "16000"}, "whole number"),
        ({"estimator": "wiener"}, "spp, gmm, svm, net"),
        ({"mask": "hard"}, "'soft' or 'binary'"),
        ({"threshold": 50}, "between 0 and 1"),
        ({"threshold": np.nan}, "between 0 and 1"),
        ({"max_attenuation": -20}, "0 dB or more"),
        ({"delay_ms": 10}, "32, 16, 8 or 4"),
        ({"lookahead": 3}, "0, 1 or 2"),
        ({"model": "no such.npz"}, "cannot read the model no such.npz"),
    ],
)
@pytest.mark.parametrize("function", [rtmask.enhance, rtmask.estimate_mask])
def test_bad_input_names_the_fix(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(**{"audio": np.zeros(1000), "rate": RATE} | arguments)


@pytest.mark.parametrize(
    ("channels", "shape", "message"),
    [
        (2, (2, 480), "transposed"),
        (2, (2, 16), "transposed"),
        (2, (480,), "set channels"),
        (2, (1, 1920), r"packed, pass block\.reshape\(-1, 2\)"),
        (1, (1, 1920), r"block\.reshape\(-1, channels\)"),
        (1, (480, 0), "set channels"),
        (1, (480, 1, 1), r"\(samples, channels\)"),
        (1, (), r"\(samples, channels\)"),
        (1, (480, 2), "set channels"),
    ],
)
def test_a_block_of_another_shape_is_refused_even_after_good_ones(channels, shape, message):
    stream = rtmask.Stream(RATE, channels)
    for _ in range(2):
        with pytest.raises(ValueError, match=message):
            stream.process(np.zeros(shape, np.float32))
        stream.process(np.zeros((10, channels), np.float32))


def test_thirty_two_channels_work_and_thirty_three_do_not():
    audio = np.repeat(noisy(0.3, 192000)[:, None], 32, axis=1)
    assert (
        level_db(rtmask.enhance(audio, 192000)[:, 31] - rtmask.enhance(audio[:, 0], 192000), audio[:, 0])
        < -60
    )
    with pytest.raises(ValueError, match="from 1 to 32"):
        rtmask.Stream(RATE, 33)


def test_a_stream_takes_each_block_in_its_own_type():
    pcm, stream = (noisy(1) * 16384).astype(np.int16), rtmask.Stream(RATE)
    blocks = [pcm[:4000], pcm[4000:8000] / 32768, (pcm[8000:12000, None] / 32768).astype(">f4"), pcm[12000:]]
    outputs = [stream.process(block) for block in blocks]
    assert [out.dtype for out in outputs] == [block.dtype for block in blocks]
    np.testing.assert_array_equal(
        np.r_[outputs[-1], stream.flush()], rtmask.enhance(pcm, RATE)[12000 - 512 :]
    )


def test_streams_in_threads_do_not_disturb_each_other():
    recordings = [noise(RATE, seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda audio: rtmask.enhance(audio, RATE), recordings))
    np.testing.assert_array_equal(results, [rtmask.enhance(audio, RATE) for audio in recordings])


@pytest.mark.parametrize("estimator", ["spp", "net"])
@pytest.mark.parametrize("mask", ["soft", "binary"])
def test_a_higher_threshold_removes_more(estimator, mask):
    audio = noisy(2)
    outputs = [
        rtmask.enhance(audio, RATE, estimator=estimator, mask=mask, threshold=t) for t in (0.1, 0.5, 0.95)
    ]
    assert outputs[0].std() > outputs[1].std() > outputs[2].std()


def test_an_engine_switches_estimator_in_mid_run():
    audio, engine = noisy(4.096), Engine(RATE, 1, Options())
    engine.trace(audio[: 256 * 60], engine.band_probability)
    engine.use(shipped_model("net"))
    (switched,) = engine.trace(audio[256 * 60 :], engine.band_probability)
    from_the_start = rtmask.estimate_mask(audio, RATE, estimator="net").probability
    assert np.abs(switched[-100:] - from_the_start[-100:]).mean() < 0.04
