"""The network's kernels against torch, and the places where small networks tend to fail."""

import numpy as np
import pytest
import scipy.signal
import torch

import rtmask
from rtmask.engine import Engine
from rtmask.estimators.model_file import SHIPPED, save_model, shipped_model
from rtmask.lab.scores import si_sdr
from rtmask.lab.spectra import hann, power_spectra, spectra
from rtmask.lab.training.net.batches import CORE_FEATURES, net_features
from rtmask.lab.training.net.convert import to_model, to_network
from rtmask.lab.training.net.heard import heard
from rtmask.lab.training.net.network import fresh_state
from rtmask.lab.training.synthetic import clicks, room_response
from rtmask.options import Options
from tests.signals import RATE, in_noise, level_db, noise, noisy, speech

ROOT_HANN = np.sin(np.pi * np.arange(512) / 512)


def enhance(audio):
    return rtmask.enhance(audio, RATE, estimator="net")


@pytest.mark.parametrize("rate", [16000, 32000, 48000])
def test_the_kernels_agree_with_torch(rate):
    audio, network = noisy(2, rate), to_network(shipped_model("net"))
    model, frame = to_model(network), 32 * rate // 1000
    engine = Engine(rate, 1, Options(model=model))
    gain, bands = engine.trace(audio, engine.gain, engine.band_probability)
    power = power_spectra(np.pad(audio, (frame // 2, 0)), rate, np.sqrt(hann(frame)))[:, None, :256]
    features, upper_features = torch.tensor(net_features(audio, rate)[:, None]).tensor_split(
        [CORE_FEATURES], 2
    )
    with torch.no_grad():
        network, state = to_network(model), fresh_state(1)
        expected, log_odds, context = network(features, torch.tensor(power), state)
        if rate > 16000:
            expected = torch.cat([expected, network.upper_gain(upper_features, context, state)], 2)
    np.testing.assert_allclose(gain, expected[:, 0, : frame // 2], atol=5e-3)
    np.testing.assert_allclose(bands, log_odds[:, 0, :25].sigmoid(), atol=5e-3)


def by_band(features):
    return features[:CORE_FEATURES].reshape(128, 9)


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_the_phase_tells_a_tone_s_offset_and_a_click_s_place(rate):
    frame = 32 * (rate // 1000)
    tone = np.sin(2 * np.pi * 20.25 * np.arange(8 * frame) / frame)
    *_, turn_real, turn_imaginary = by_band(net_features(tone, rate)[-1])[20]
    assert turn_real + 1j * turn_imaginary == pytest.approx(np.exp(0.25j * np.pi), abs=0.02)

    click = np.zeros(frame)
    click[5 * frame // 8] = 1
    cross_real, cross_imaginary = by_band(net_features(click, rate)[-1])[:90, 5:7].T
    np.testing.assert_allclose(cross_real + 1j * cross_imaginary, np.exp(2j * np.pi * 5 / 8), atol=1e-3)


def test_the_loss_judges_what_the_engine_plays():
    audio, engine = noisy(2), Engine(RATE, 1, Options(estimator="net"))
    (gain,) = engine.trace(audio, engine.gain)
    played = rtmask.enhance(audio, RATE, estimator="net", max_attenuation=120)
    given, expected = (spectra(np.pad(x, (256, 0)), RATE, ROOT_HANN)[..., :256] for x in (audio, played))
    judged = heard(torch.tensor(gain[:, None] * given)[:, None])[:, 0].numpy()
    assert level_db((judged - expected)[1:-1], expected[1:-1]) < -50
    assert level_db((gain[:, None] * given - expected)[1:-1], expected[1:-1]) > -30


def test_weights_survive_the_trip_through_torch():
    weights, again = shipped_model("net").weights, to_model(to_network(shipped_model("net"))).weights
    for layer in weights.dtype.names:
        np.testing.assert_array_equal(again[layer]["weights"], weights[layer]["weights"])
        np.testing.assert_array_equal(again[layer]["bias"], weights[layer]["bias"])
    assert (SHIPPED / "net.npz").stat().st_size < 2_000_000


CHANNELS = {
    "telephone": lambda x: scipy.signal.sosfilt(
        scipy.signal.butter(8, [300, 3400], "band", fs=RATE, output="sos"), x
    ),
    "room": lambda x: scipy.signal.fftconvolve(x, room_response(np.random.default_rng(5)))[: len(x)],
    "clipping": lambda x: x.clip(-2 * x.std(), 2 * x.std()),
    "high voice": lambda _: speech(speed=1.5),
    "low voice": lambda _: speech(speed=0.55),
}


@pytest.mark.parametrize("channel", CHANNELS)
def test_unusual_speech_is_kept_and_cleaned(channel):
    clean = CHANNELS[channel](speech()).astype(np.float32)
    assert abs(level_db(enhance(clean), clean)) < 1
    assert si_sdr(clean, enhance(in_noise(clean, 3))) > 3 + 4


@pytest.mark.parametrize("order", [1, -1])
def test_speech_in_one_channel_is_heard_beside_louder_noise_in_the_other(order):
    hiss = in_noise(speech(), -5) - speech()
    apart = enhance(np.column_stack([speech(), hiss][::order])).sum(axis=1)
    assert si_sdr(speech(), apart) > si_sdr(speech(), enhance(speech() + hiss)) - 1.5


def test_it_removes_clicks_that_spp_cannot():
    clicking = clicks(len(speech()), np.random.default_rng(1))
    audio = speech() + clicking * (speech().std() / clicking.std())
    assert si_sdr(speech(), enhance(audio)) > si_sdr(speech(), rtmask.enhance(audio, RATE)) + 3


def test_a_minute_of_noise_stays_down_and_the_speech_after_it_is_heard():
    audio = in_noise(speech())
    wait = noise(60 * RATE, seed=1) * (audio - speech()).std()
    out = enhance(np.concatenate([wait, audio]))
    assert level_db(out[50 * RATE : 59 * RATE], wait[50 * RATE : 59 * RATE]) < -20
    assert si_sdr(speech(), out[len(wait) :]) > si_sdr(speech(), enhance(audio)) - 1


def test_a_file_without_upper_layers_opens_and_runs_its_core_as_ever(tmp_path):
    """The first files were so. The engine decides above 8 kHz for them."""
    save_model(whole := to_model(to_network(shipped_model("net"))), tmp_path / "whole.npz")
    with np.load(tmp_path / "whole.npz") as arrays:
        core = {name: arrays[name] for name in arrays if "upper" not in name}
        np.savez(tmp_path / "core.npz", **core)
        np.savez(tmp_path / "part.npz", **{name: arrays[name] for name in arrays if "upper_gain" not in name})
    assert (len(core), core["format_version"], core["weights.lstm_1.weights"].shape) == (
        46,
        2,
        (48, 192, 16, 2),
    )
    np.testing.assert_array_equal(
        rtmask.enhance(noisy(), RATE, model=tmp_path / "core.npz"),
        rtmask.enhance(noisy(), RATE, model=whole),
    )
    hiss = noise(96000, pole=0)
    assert level_db(rtmask.enhance(hiss, 48000, model=tmp_path / "core.npz")[48000:], hiss[48000:]) < -20
    with pytest.raises(ValueError, match="damaged"):
        rtmask.enhance(noisy(), RATE, model=tmp_path / "part.npz")
