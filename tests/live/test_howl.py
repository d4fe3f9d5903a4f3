import numpy as np
import pytest

from rtmask.live.howl_signs import may_howl
from rtmask.options import Options
from tests import signals
from tests.live.rooms import BYPASS, guarded, hall, microphone_relay, room, seconds_of_howl, tone


def song(rate, notes_hz, vibrato, jitter=0):
    """Legato notes of 1.2 s on one vowel, each swelling by 12 dB."""
    time = np.arange(round(1.2 * rate) * len(notes_hz)) / rate
    pitch = np.repeat(notes_hz, round(1.2 * rate)) * (1 + vibrato * np.sin(2 * np.pi * 5.5 * time))
    moments = np.arange(0, time[-1] + 0.03, 0.03)
    pitch *= 1 + jitter * np.interp(time, moments, np.random.default_rng(0).standard_normal(len(moments)))
    phase = 2 * np.pi * np.cumsum(pitch) / rate
    voice = sum(np.sin(k * phase) / k**1.5 for k in range(1, 9)) * 4 ** np.sin(np.pi * time / 1.2) ** 2
    return 0.8 * voice / np.abs(voice).max() + 1e-3 * signals.noise(len(time))


@pytest.mark.parametrize(
    ("rate", "acoustic", "gain_db", "leak_db", "options"),
    [
        (16000, False, 6, 0, BYPASS),
        (44100, False, 20, 0, Options()),
        (16000, False, 0, 24, BYPASS),  # The microphone clips.
        (16000, True, 6, 0, BYPASS),
        (48000, True, 24, 0, Options()),
        (16000, True, -20, 44, Options()),  # Quiet in the computer, and a loudspeaker turned right up.
    ],
)
def test_a_howl_is_caught_within_a_second(rate, acoustic, gain_db, leak_db, options):
    leak = (room(rate) if acoustic else np.ones(1)) * 10 ** (leak_db / 20)
    relay = microphone_relay(rate, options, gain_db=gain_db)
    heard, howled = guarded(relay, 0.1 * signals.in_noise(signals.speech(rate), 30), leak)
    loud = np.flatnonzero(np.abs(heard) > 0.5 * min(1, 10 ** (gain_db / 20)))
    assert howled and (not len(loud) or len(heard) - loud[0] < rate)
    assert np.abs(heard).max() <= 10 ** (-1 / 20) + 1e-6


@pytest.mark.parametrize("gain_db", [0, 20])
@pytest.mark.parametrize(
    "voice",
    [
        lambda: song(16000, [220, 262, 330, 440], vibrato=0.02),
        lambda: song(16000, [110, 110, 880, 880], vibrato=0),
        lambda: tone(5, 0.7, 2000),
    ],
    ids=["vibrato", "flat notes", "whistle"],
)
def test_loud_singing_is_neither_muted_nor_interrupted(voice, gain_db):
    heard, howled = guarded(microphone_relay(gain_db=gain_db), voice())
    assert not howled
    levels_db = 10 * np.log10((heard[8000:].reshape(-1, 800) ** 2).mean(axis=1) + 1e-12)
    assert np.abs(np.diff(levels_db)).max() < 6


@pytest.mark.parametrize("gain_db", [0, 20])
def test_loud_speech_is_not_muted(gain_db):
    assert not guarded(microphone_relay(gain_db=gain_db), 1.8 * signals.speech())[1]


@pytest.mark.parametrize(("gain_db", "leak_db"), [(0, 6), (12, 0), (0, 24)])
def test_a_leak_that_is_all_reverberation_is_caught_within_a_second_and_a_half(gain_db, leak_db):
    assert seconds_of_howl(hall(16000) * 10 ** (leak_db / 20), gain_db) < 1.5


@pytest.mark.parametrize(
    ("seed", "gain_db", "leak_db", "devices_seconds"),
    [(22, 12, 0, 0.08), (10, 0, 24, 0.05), (10, 0, 3, 0.05)],
    ids=["one tone rules", "clipped into noise", "grows slowly"],
)
def test_so_are_howls_that_look_like_something_else(seed, gain_db, leak_db, devices_seconds):
    assert seconds_of_howl(hall(16000, seed) * 10 ** (leak_db / 20), gain_db, BYPASS, devices_seconds) < 1.5


def test_a_howl_that_a_distorting_loudspeaker_gives_harmonics_is_not_taken_for_a_voice():
    howl = tone(1, 0.8, 700) + tone(1, 0.1, 1400) + 1e-3 * signals.noise(16000)
    assert may_howl(howl, 16000)


@pytest.mark.parametrize(("rate", "gain_db"), [(16000, 0), (48000, 20)])
def test_a_singer_at_full_level_gets_no_probe(rate, gain_db):
    relay, voice = microphone_relay(rate, gain_db=gain_db), song(rate, [98, 220, 440, 880], 0, jitter=0.003)
    guarded(relay, voice / np.abs(voice).max())
    assert relay.limiter["probe_start"] < 0


@pytest.mark.parametrize("rate", [8000, 16000])
def test_no_sound_passes_for_the_probes_echo(monkeypatch, rate):
    monkeypatch.setattr("rtmask.live.howl.may_howl", lambda sound, rate, clipped: True)
    sounds = signals.speech(rate)[: 3 * rate], tone(2, 1, 700, rate), song(rate, [110, 440], 0.02)
    relay = microphone_relay(rate, gain_db=20)
    assert not guarded(relay, np.concatenate([sound / np.abs(sound).max() for sound in sounds]))[1]
    assert relay.limiter["probe_start"] > 5 * rate


def test_singing_beside_a_leak_too_weak_to_howl_is_not_muted():
    assert not guarded(microphone_relay(), song(16000, [220, 330, 440], 0), 0.1 * room(16000))[1]
