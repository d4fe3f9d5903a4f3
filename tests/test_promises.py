"""What a stream promises, for every estimator."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtmask
from rtmask.estimators import NAMES
from rtmask.lab.scores import si_sdr
from tests.signals import RATE, in_noise, level_db, noise, noisy, speech

pytestmark = pytest.mark.parametrize("estimator", NAMES)
seeded = settings(derandomize=True, deadline=None, database=None)

RATES = st.sampled_from([8000, 11025, 16000, 22050, 44100, 48000, 96000, 192000]) | st.integers(8000, 60000)
TIMING = st.fixed_dictionaries({"delay_ms": st.sampled_from([32, 16, 8, 4]), "lookahead": st.integers(0, 2)})
CHANNELS = st.sampled_from([None, 1, 2, 3])
DTYPES = st.sampled_from(["float32", "float64", "int16", "int32"])


def as_type(audio, dtype):
    return (
        audio.astype(dtype) if "float" in dtype else (audio * 2.0 ** (np.iinfo(dtype).bits - 2)).astype(dtype)
    )


def new_stream(audio, rate, **options):
    return rtmask.Stream(rate, audio.shape[1] if audio.ndim == 2 else 1, **options)


@seeded
@given(
    RATES,
    CHANNELS,
    DTYPES,
    TIMING,
    st.sampled_from(["soft", "binary"]),
    st.lists(st.integers(0, 3000), max_size=12),
)
def test_any_blocks_give_what_enhance_gives(estimator, rate, channels, dtype, timing, mask, sizes):
    audio = as_type(noisy(0.4, rate, channels), dtype)
    stream = new_stream(audio, rate, estimator=estimator, mask=mask, **timing)
    blocks = np.split(audio, np.cumsum(sizes, dtype=int))
    outputs = [stream.process(block) for block in blocks]
    assert [(out.shape, out.dtype) for out in outputs] == [(block.shape, block.dtype) for block in blocks]
    whole = rtmask.enhance(audio, rate, estimator=estimator, mask=mask, **timing)
    assert whole.dtype == audio.dtype
    assert np.isfinite(whole).all()
    np.testing.assert_array_equal(np.concatenate([*outputs, stream.flush()])[stream.delay :], whole)


@seeded
@given(RATES, TIMING, st.floats(0.3, 0.9))
def test_output_never_depends_on_input_beyond_the_delay(estimator, rate, timing, share):
    audio = noisy(0.4, rate)
    changed, cut = audio.copy(), int(share * len(audio))
    changed[cut:] = 0.5
    before, after = (rtmask.enhance(x, rate, estimator=estimator, **timing) for x in (audio, changed))
    settled = cut - rtmask.Stream(rate, estimator=estimator, **timing).delay
    np.testing.assert_array_equal(before[:settled], after[:settled])


@seeded
@given(RATES, TIMING)
def test_an_impulse_arrives_after_the_stated_delay(estimator, rate, timing):
    # A threshold of 1 removes everything down to the floor, so the impulse passes through the transforms.
    stream = rtmask.Stream(rate, estimator=estimator, mask="binary", threshold=1, max_attenuation=6, **timing)
    impulse = np.zeros(rate // 5, np.float32)
    impulse[777] = 1
    out = stream.process(impulse)
    assert np.abs(out).argmax() == 777 + stream.delay
    assert stream.delay / rate * 1000 <= timing["delay_ms"] * (1 + timing["lookahead"] / 2)


@seeded
@given(RATES, CHANNELS, DTYPES, TIMING)
def test_no_attenuation_returns_the_input(estimator, rate, channels, dtype, timing):
    audio = as_type(noisy(0.2, rate, channels), dtype)
    np.testing.assert_array_equal(
        rtmask.enhance(audio, rate, estimator=estimator, max_attenuation=0, **timing), audio
    )


@pytest.mark.parametrize("samples", [0, 1, 255, 256, 511, 512, 513])
@pytest.mark.parametrize("shape", [(), (2,)])
def test_short_input_keeps_its_length(estimator, samples, shape):
    audio = np.full((samples, *shape), 0.1)
    assert rtmask.enhance(audio, RATE, estimator=estimator).shape == audio.shape
    mask = rtmask.estimate_mask(audio, RATE, estimator=estimator, lookahead=2)
    assert mask.probability.shape == (samples // 512, 25)


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_integers_saturate(estimator, dtype):
    limits = np.iinfo(dtype)
    clipped = np.clip(noisy(2).astype(float) * 60 * limits.max, limits.min, limits.max).astype(dtype)
    exact = rtmask.enhance(clipped / -float(limits.min), RATE, estimator=estimator) * -float(limits.min)
    assert np.abs(exact).max() > limits.max
    out = rtmask.enhance(clipped, RATE, estimator=estimator)
    np.testing.assert_allclose(out, np.clip(exact, limits.min, limits.max), atol=1)


def test_any_memory_layout_works_and_is_left_alone(estimator):
    audio = noisy(0.3, channels=2)
    expected = rtmask.enhance(audio, RATE, estimator=estimator)
    for view in (np.repeat(audio, 2, axis=0)[::2], np.asfortranarray(audio), audio.astype(">f4")):
        view.flags.writeable = False
        np.testing.assert_array_equal(rtmask.enhance(view, RATE, estimator=estimator), expected)
        out = rtmask.Stream(RATE, 2, estimator=estimator).process(view)
        np.testing.assert_array_equal(out[512:], expected[:-512])
        np.testing.assert_array_equal(view, audio)


@pytest.mark.parametrize("timing", [{}, {"lookahead": 2}, {"delay_ms": 4, "lookahead": 1}])
def test_silence_stays_silence_and_spoils_nothing(estimator, timing):
    sound, silence = noisy(2.048), np.zeros(256 * 400, np.float32)
    out = rtmask.enhance(
        np.concatenate([silence, sound, silence, sound]), RATE, estimator=estimator, **timing
    )
    first, gap, second = np.split(out[len(silence) :], [len(sound), len(sound) + len(silence)])
    assert not out[: len(silence) - 512].any()
    assert not gap[512:-512].any()
    clean, alone = speech()[: len(sound)], rtmask.enhance(sound, RATE, estimator=estimator, **timing)
    assert min(si_sdr(clean, first), si_sdr(clean, second)) > si_sdr(clean, alone) - 1


@pytest.mark.parametrize("glitch", [np.nan, np.inf, -np.inf, 3e38, 1e9])
def test_a_wild_sample_is_survived(estimator, glitch):
    clean = np.tile(speech(), 2)
    audio = in_noise(clean)
    expected = rtmask.enhance(audio, RATE, estimator=estimator)
    audio[RATE] = glitch
    out, later = rtmask.enhance(audio, RATE, estimator=estimator), slice(6 * RATE, None)
    assert np.isfinite(out).all()
    assert si_sdr(clean[later], out[later]) > si_sdr(clean[later], expected[later]) - 1


@pytest.mark.parametrize("scale", [1e-5, 0.03, 32768])
def test_the_input_level_does_not_matter(estimator, scale):
    audio = noisy(3)
    expected = rtmask.enhance(audio, RATE, estimator=estimator)
    scaled = rtmask.enhance(audio * np.float32(scale), RATE, estimator=estimator) / scale
    assert level_db(scaled - expected, expected) < -45


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_clean_speech_passes_at_its_level(estimator, rate):
    assert abs(level_db(rtmask.enhance(speech(rate), rate, estimator=estimator), speech(rate))) < 0.5


@pytest.mark.parametrize(("rate", "delay_ms"), [(8000, 32), (16000, 32), (16000, 4), (44100, 32), (48000, 8)])
def test_noisy_speech_gets_cleaner(estimator, rate, delay_ms):
    clean = np.pad(speech(rate), (rate // 2, 0))
    audio = in_noise(clean, 0, pole=0.3)
    out = rtmask.enhance(audio, rate, estimator=estimator, delay_ms=delay_ms)
    assert si_sdr(clean, out) > si_sdr(clean, audio) + 5


@pytest.mark.parametrize("speed", [0.6, 1.0, 1.3])
def test_a_start_in_mid_word_is_kept(estimator, speed):
    voice = speech(speed=speed)
    for second in range(3):
        audio = voice[second * RATE + np.abs(voice[second * RATE :][:RATE]).argmax() :]
        out = rtmask.enhance(audio, RATE, estimator=estimator)
        assert level_db(out[: RATE // 2], audio[: RATE // 2]) > -3


@pytest.mark.parametrize("pole", [0, 0.9, 0.99])
def test_a_start_in_steady_noise_is_down_within_a_quarter_second(estimator, pole):
    audio, part = noise(RATE, pole=pole), slice(RATE // 4, RATE // 2)
    assert level_db(rtmask.enhance(audio, RATE, estimator=estimator)[part], audio[part]) < -9


def test_max_attenuation_is_the_most(estimator):
    audio = noise(2 * RATE)
    out = rtmask.enhance(audio, RATE, estimator=estimator, max_attenuation=8)
    assert -8.01 < level_db(out[RATE:], audio[RATE:]) < -6.5


def test_linked_channels_share_one_gain_even_in_opposite_phase(estimator):
    mono = noisy(2)
    audio = np.stack([mono, -mono, 0.5 * mono, 0 * mono], axis=1)
    out = rtmask.enhance(audio, RATE, estimator=estimator, link_channels=True)
    np.testing.assert_allclose(out, out[:, :1] * [1, -1, 0.5, 0], atol=1e-6)
    assert level_db(out[:, 0] - rtmask.enhance(mono, RATE, estimator=estimator), out[:, 0]) < -45


def test_the_band_above_8_khz_keeps_speech_and_loses_hiss(estimator):
    def upper(signal):
        return np.abs(np.fft.rfft(signal)[len(signal) * 9 // 48 :])

    # Mirrored about 8 kHz, the sentence's fricatives reach 16 kHz.
    voice = np.pad(speech(48000), (48000, 0))
    clean = voice * (1 + np.cos(2 * np.pi / 3 * np.arange(len(voice)), dtype=np.float32))
    treble = np.fft.rfft(clean)
    treble[len(clean) * 11 // 48 :] = 0
    clean = np.fft.irfft(treble, len(clean)).astype(np.float32)
    audio = in_noise(clean, 30, pole=0)
    out = rtmask.enhance(audio, 48000, estimator=estimator)
    assert level_db(upper(out[24000:46000]), upper(audio[24000:46000])) < -15
    assert level_db(upper(out[48000:]), upper(clean[48000:])) > -3


def test_speech_probability_detects_the_voice(estimator):
    clean = np.concatenate([np.zeros(RATE, np.float32), speech()[: 4 * RATE], np.zeros(RATE, np.float32)])
    stream, decided = rtmask.Stream(RATE, estimator=estimator), []
    for block in in_noise(clean, 15).reshape(-1, 320):
        stream.process(block)
        decided.append(stream.speech_probability > 0.5)
    power, decided = np.square(clean).reshape(-1, 320).mean(axis=1), np.array(decided)
    assert decided[power > 0.03 * power.max()].mean() > 0.9
    assert np.r_[decided[15:50], decided[-35:]].mean() < 0.1


@pytest.mark.parametrize("timing", [{}, {"delay_ms": 8, "lookahead": 1}])
def test_a_pickled_stream_carries_on_and_a_reset_one_starts_again(estimator, timing):
    audio = noisy(1, 44100, 2)
    stream = rtmask.Stream(44100, 2, estimator=estimator, **timing)
    head = stream.process(audio[:20001])
    twin = pickle.loads(pickle.dumps(stream))
    np.testing.assert_array_equal(twin.process(audio[20001:]), stream.process(audio[20001:]))
    stream.reset()
    np.testing.assert_array_equal(stream.process(audio[:20001]), head)


@pytest.mark.parametrize(
    ("rate", "timing"), [(16000, {}), (44100, {"lookahead": 2}), (8000, {"delay_ms": 8})]
)
def test_the_mask_lies_on_the_ideal_mask(estimator, rate, timing):
    clean = np.pad(speech(rate), (rate // 2, 0))
    audio = in_noise(clean, 0)
    mask, ideal = (
        rtmask.estimate_mask(audio, rate, estimator=estimator, **timing),
        rtmask.ideal_mask(clean, audio - clean, rate),
    )
    np.testing.assert_array_equal(mask.times, ideal.times)
    assert 0 <= mask.probability.min() < mask.probability.max() <= 1
    scores = {
        shift: rtmask.score_mask(np.roll(mask.binary, shift, 0), ideal.binary).hit_minus_fa
        for shift in (-1, 0, 1)
    }
    assert scores[0] > max(scores[-1], scores[1], 45)
