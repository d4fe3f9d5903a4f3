"""The LiveKit adapter, on real tracks."""

import asyncio

import numpy as np
import pytest

pytest.importorskip("livekit.rtc")

from livekit import rtc

from rtmask.integrations.livekit import NoiseFilter
from tests.integrations.calls import masked, pcm, slow_compiler, until
from tests.signals import RATE, hiss, level_db


@pytest.fixture(autouse=True)
def compiled():
    masked(pcm(0.1, RATE), RATE)


def frame_of(audio, rate=RATE):
    return rtc.AudioFrame(audio.tobytes(), rate, audio.size // len(audio), len(audio))


def through(noise_filter, audio, rate=RATE):
    return np.array(noise_filter._process(frame_of(audio, rate)).data).reshape(audio.shape)


@pytest.mark.parametrize(("rate", "channels", "options"), [(24000, 1, {}), (48000, 2, {"voices": "nearest"})])
def test_a_track_sounds_as_through_a_stream(rate, channels, options):
    class Tapped(NoiseFilter):
        def _process(self, frame):
            came.append(np.array(frame.data))
            return super()._process(frame)

    async def main():
        source = rtc.AudioSource(rate, channels)
        stream = rtc.AudioStream.from_track(
            track=rtc.LocalAudioTrack.create_audio_track("caller", source),
            sample_rate=rate,
            num_channels=channels,
            frame_size_ms=50,
            noise_cancellation=Tapped(**options),
        )
        await source.capture_frame(frame_of(pcm(0.6, rate, channels), rate))
        heard = [(await anext(stream)).frame for _ in range(10)]
        await stream.aclose()
        await source.aclose()
        return np.concatenate([frame.data for frame in heard]).reshape(-1, channels)

    came = []
    masked(pcm(0.1, rate, channels), rate, **options)
    heard, said = asyncio.run(main()), np.concatenate(came[:10]).reshape(-1, channels)
    assert said.std() > 100
    np.testing.assert_array_equal(heard, masked(said, rate, **options))


def test_a_new_rate_or_participant_starts_afresh():
    noise_filter = NoiseFilter()
    for rate, participant in (48000, "ann"), (8000, "ann"), (8000, "bob"):
        noise_filter._on_stream_info_updated(
            room_name="r", participant_identity=participant, publication_sid=""
        )
        np.testing.assert_array_equal(
            through(noise_filter, pcm(0.5, rate), rate), masked(pcm(0.5, rate), rate)
        )


def test_it_can_be_disabled_and_then_plays_nothing_old():
    noise_filter, audio = NoiseFilter(), pcm(1, RATE)
    through(noise_filter, audio)
    noise_filter.enabled = False
    assert not noise_filter.enabled
    np.testing.assert_array_equal(through(noise_filter, audio), audio)
    noise_filter.enabled = True
    assert not through(noise_filter, 0 * audio).any()


def test_the_attenuation_changes_without_a_gap():
    noise_filter, noise = NoiseFilter(), (hiss(2 * RATE) * 32768).astype(np.int16)
    assert level_db(through(noise_filter, noise)[-4000:], noise[-4000:]) < -17
    noise_filter.update_options(max_attenuation=6)
    heard = through(noise_filter, noise)
    assert heard[:256].any() and level_db(heard[RATE:], noise[RATE:]) == pytest.approx(-6, abs=0.5)


def test_a_frame_keeps_its_user_data_and_not_its_spare_bytes():
    audio = pcm(0.1, RATE)
    frame = NoiseFilter()._process(rtc.AudioFrame(audio.tobytes(), RATE, 1, 1000, userdata={"seat": 3}))
    assert frame.userdata == {"seat": 3}
    np.testing.assert_array_equal(frame.data, masked(audio[:1000], RATE))


def test_frames_pass_while_it_compiles(monkeypatch):
    async def main():
        noise_filter = NoiseFilter(model=model)
        np.testing.assert_array_equal(through(noise_filter, audio), audio)
        finished.set()
        await until(noise_filter._call.is_ready)
        np.testing.assert_array_equal(through(noise_filter, audio), masked(audio, RATE))

    (model, finished), audio = slow_compiler(monkeypatch), pcm(0.5, RATE)
    asyncio.run(main())
