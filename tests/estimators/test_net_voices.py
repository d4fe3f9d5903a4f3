"""What the shipped network must keep and remove beyond read speech in noise."""

import numpy as np
import pytest
import scipy.signal

import rtmask
from rtmask.lab.training.synthetic import room_response
from rtmask.lab.training.voices import MANNERS, Singer
from tests.signals import RATE, level_db, noise, speech

FULL_RATE = 48000


def loss_after_a_talker_db(voice, louder_db=0):
    """Over its whole length, and over its last second."""
    voice = voice * (speech().std() / voice.std() * 10 ** (louder_db / 20))
    clean = np.concatenate([speech(), np.zeros(RATE // 2), voice])
    out = rtmask.enhance(clean + noise(len(clean)) * speech().std() * 10 ** (-35 / 20), RATE, estimator="net")
    return -level_db(out[-len(voice) :], voice), -level_db(out[-RATE:], voice[-RATE:])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("manner", MANNERS)
def test_song_whispers_shouts_and_laughs_are_kept(manner, seed):
    singer = Singer(speech(speed=0.85)[: 3 * RATE], RATE, np.random.default_rng(seed))
    assert loss_after_a_talker_db(manner(singer, 3 * RATE))[0] < 3


@pytest.mark.parametrize("pitch_hz", [110, 220, 400])
def test_a_held_vowel_is_kept_for_ten_seconds(pitch_hz):
    """Not the training's vowel: a sawtooth with drift and vibrato, through the formants of "ah"."""
    seconds = np.arange(10 * RATE) / RATE
    pitch = pitch_hz * (
        1 + 0.01 * np.sin(2 * np.pi * 5.5 * seconds) + 0.005 * noise(len(seconds), pole=0.999)
    )
    turn = 2 * np.pi * np.cumsum(pitch) / RATE
    vowel = sum(np.sin(k * turn) / k for k in range(1, 7000 // pitch_hz))
    for formant_hz, width_hz in [(730, 90), (1090, 110), (2440, 170), (3400, 250)]:
        pole = np.exp(np.pi * (2j * formant_hz - width_hz) / RATE)
        vowel = scipy.signal.lfilter([1], np.poly([pole, pole.conjugate()]).real, vowel)
    assert max(loss_after_a_talker_db(vowel)) < 3


def test_a_distant_second_talker_is_kept():
    room = room_response(np.random.default_rng(2), direct_db=(-2, -2))
    assert loss_after_a_talker_db(scipy.signal.fftconvolve(speech(speed=0.7), room), -15)[0] < 3


@pytest.mark.parametrize("snr_db", [30, 40])
def test_the_pauses_of_a_quiet_room_are_turned_down(snr_db):
    clean = np.tile(np.pad(speech(), (0, RATE)), 2)
    noisy = clean + noise(len(clean), pole=0.9) * speech().std() * 10 ** (-snr_db / 20)
    pause = len(speech()) + np.arange(RATE // 4, 3 * RATE // 4)
    assert level_db(rtmask.enhance(noisy, RATE, estimator="net")[pause], noisy[pause]) < -25


def test_a_soft_whisper_is_kept():
    singer = Singer(speech(speed=0.85)[: 3 * RATE], RATE, np.random.default_rng(0))
    assert loss_after_a_talker_db(singer.whisper(3 * RATE), -18)[0] < 3


def test_a_mouse_click_in_a_quiet_room_goes():
    click = np.pad(noise(400, seed=3) * np.exp(-np.arange(400) / 60), (RATE, RATE))
    assert loss_after_a_talker_db(click, -25)[0] > 15


def test_the_noise_after_a_decoders_leading_silence_is_not_a_word():
    hiss = 0.01 * noise(RATE, pole=0.8)
    hiss[: RATE // 20] *= 1e-3
    assert level_db(rtmask.enhance(hiss, RATE, estimator="net"), hiss) < -15


def between(signal, low_hz, high_hz):
    hertz = np.fft.rfftfreq(len(signal), 1 / FULL_RATE)
    return np.abs(np.fft.rfft(signal * np.hanning(len(signal))))[(low_hz < hertz) & (hertz < high_hz)]


def bright_speech():
    """Its treble is repeated twice, more faintly, up to 16 kHz."""
    voice = np.pad(speech(FULL_RATE), (FULL_RATE, 0))
    spectrum, step = np.fft.rfft(voice), len(voice) * 1000 // FULL_RATE
    spectrum[8 * step : 12 * step] = 0.5 * spectrum[7 * step // 2 :][: 4 * step]
    spectrum[12 * step : 16 * step] = 0.3 * spectrum[7 * step // 2 :][: 4 * step]
    return np.fft.irfft(spectrum, len(voice))


def test_a_high_whine_goes_and_the_speech_beside_it_stays():
    clean = bright_speech()
    whine = 0.1 * clean.std() * np.sin(2 * np.pi * 14_700 / FULL_RATE * np.arange(len(clean)))
    out = rtmask.enhance(clean + whine + 0.003 * clean.std() * noise(len(clean)), FULL_RATE, estimator="net")
    assert level_db(between(out, 14_690, 14_710), between(whine, 14_690, 14_710)) < -15
    assert level_db(between(out, 13_700, 14_500), between(clean, 13_700, 14_500)) > -3


def test_chirps_above_8_khz_go():
    clean = np.pad(speech(FULL_RATE), (FULL_RATE, 0))
    seconds = np.arange(FULL_RATE // 8) / FULL_RATE
    chirp = scipy.signal.chirp(seconds, 9000, seconds[-1], 12_000) * np.hanning(len(seconds))
    chirps = 0.5 * clean.std() * np.resize(np.pad(chirp, (0, FULL_RATE // 4)), len(clean))
    out = rtmask.enhance(clean + chirps + 0.01 * clean.std() * noise(len(clean)), FULL_RATE, estimator="net")
    assert level_db(between(out, 9000, 12_000), between(chirps, 9000, 12_000)) < -15


def test_speech_that_reaches_22_khz_keeps_its_top():
    spectrum, step = np.fft.rfft(bright_speech()), len(bright_speech()) * 1000 // FULL_RATE
    spectrum[16 * step : 22 * step] = 0.7 * spectrum[10 * step :][: 6 * step]
    clean = np.fft.irfft(spectrum)
    out = rtmask.enhance(clean + 0.003 * clean.std() * noise(len(clean)), FULL_RATE, estimator="net")
    assert level_db(between(out, 18_000, 22_000), between(clean, 18_000, 22_000)) > -2


@pytest.mark.parametrize("voices", ["all", "nearest"])
def test_loud_noise_leaves_no_hiss_above_8_khz(voices):
    """A mean of decibels over frames, since the hiss lies between the loud ones."""
    clean = bright_speech()
    out = rtmask.enhance(clean + clean.std() * noise(len(clean)), FULL_RATE, estimator="net", voices=voices)
    power = np.abs(scipy.signal.stft(out[FULL_RATE:], nperseg=1536)[2]) ** 2
    assert np.mean(10 * np.log10(power[264:304].sum(axis=0) / power[208:248].sum(axis=0))) < 1
