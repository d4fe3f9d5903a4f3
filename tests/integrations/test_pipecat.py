"""The pipecat adapters, in real pipelines."""

import asyncio
import contextlib

import numpy as np
import pytest

pytest.importorskip("pipecat")

from pipecat.audio.vad.vad_analyzer import VADParams, VADState
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.audio.vad_processor import VADProcessor
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.workers.runner import WorkerRunner

from rtmask.integrations import pipecat as adapters
from rtmask.integrations.call import listen
from rtmask.integrations.pipecat import NoiseFilter, VoiceDetector
from tests.integrations.calls import masked, pcm, slow_compiler, until
from tests.signals import RATE, hiss, level_db
from tests.test_turns import TURNS_S, conversation


class Caller(BaseInputTransport):
    is_ready, controls = False, 0

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)
        self.is_ready = True

    async def process_frame(self, frame, direction):
        try:
            await super().process_frame(frame, direction)
        finally:
            self.controls += isinstance(frame, frames.FilterControlFrame)


class Listener(FrameProcessor):
    def __init__(self):
        super().__init__()
        self.audio, self.turns = b"", []

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.InputAudioRawFrame):
            self.audio += frame.audio
        elif isinstance(frame, frames.VADUserStartedSpeakingFrame | frames.VADUserStoppedSpeakingFrame):
            self.turns.append(len(self.audio) / 2)
        await self.push_frame(frame, direction)


class Call:
    def __init__(self, noise_filter, *processors, rate=RATE, channels=1):
        self.rate, self.channels, self.listener = rate, channels, Listener()
        self.caller = Caller(
            TransportParams(audio_in_enabled=True, audio_in_channels=channels, audio_in_filter=noise_filter)
        )
        self.worker = PipelineWorker(
            Pipeline([self.caller, *processors, self.listener]),
            params=PipelineParams(audio_in_sample_rate=rate),
            enable_rtvi=False,
        )

    @contextlib.asynccontextmanager
    async def running(self):
        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(self.worker)
        task = asyncio.create_task(runner.run())
        await until(lambda: self.caller.is_ready)
        try:
            yield self
        finally:
            await self.worker.queue_frame(frames.EndFrame())
            await task

    async def say(self, audio, frame_bytes=640):
        data, before = audio.tobytes(), len(self.listener.audio)
        for start in range(0, len(data), frame_bytes):
            frame = frames.InputAudioRawFrame(data[start : start + frame_bytes], self.rate, self.channels)
            await self.caller.push_audio_frame(frame)
        await until(lambda: len(self.listener.audio) >= before + len(data))
        return np.frombuffer(self.listener.audio[before:], np.int16).reshape(audio.shape)

    async def control(self, frame):
        before = self.caller.controls
        await self.worker.queue_frame(frame)
        await until(lambda: self.caller.controls > before)


@pytest.fixture(autouse=True)
def compiled():
    masked(pcm(0.1, RATE), RATE)


@pytest.mark.parametrize(
    ("options", "channels"),
    [({}, None), ({"voices": "nearest"}, None), ({"estimator": "spp", "delay_ms": 8}, 2)],
)
def test_one_filter_gives_a_streams_output_call_after_call_at_any_rate(options, channels):
    async def main():
        noise_filter = NoiseFilter(channels or 1, **options)
        for rate, frame_bytes in (8000, 320), (8000, 333), (48000, 1920):
            async with Call(noise_filter, rate=rate, channels=channels or 1).running() as call:
                heard = await call.say(audio := pcm(0.5, rate, channels), frame_bytes)
            np.testing.assert_array_equal(heard, masked(audio, rate, **options))

    asyncio.run(main())


def test_the_filter_follows_its_controls_and_outlives_a_bad_one():
    async def main():
        noise, errors = (hiss(RATE) * 32768).astype(np.int16), []

        async def level_after(frame):
            await call.control(frame)
            return level_db((await call.say(noise))[-4000:], noise[-4512:-512])

        async with Call(NoiseFilter()).running() as call:
            call.worker.add_event_handler("on_pipeline_error", lambda _, frame: errors.append(frame.error))
            await call.say(noise)
            assert await level_after(frames.FilterEnableFrame(False)) == 0
            assert await level_after(frames.FilterUpdateSettingsFrame({"lookahead": 0, "mask": "soft"})) == 0
            assert await level_after(frames.FilterEnableFrame(True)) == pytest.approx(-20, abs=1.5)
            for settings in {"max_attenuation": 6}, {"max_attenuation": -1}, {"loudness": 3}:
                level = await level_after(frames.FilterUpdateSettingsFrame(settings))
                assert level == pytest.approx(-6, abs=0.5)
            assert "0 dB or more" in errors[0] and "'loudness' is not among the options" in errors[1]
            await call.control(frames.FilterUpdateSettingsFrame({"delay_ms": 16}))
            expected = masked(noise, RATE, delay_ms=16, max_attenuation=6)
            np.testing.assert_array_equal(await call.say(noise), expected)

    asyncio.run(main())


@pytest.mark.parametrize(
    ("rate", "filter_options", "detector_options", "passes"),
    [
        (8000, {}, {}, 1),
        (24000, {"voices": "nearest"}, {}, 1),
        (RATE, {"voices": "nearest"}, {"voices": "nearest"}, 1),
        (RATE, {"estimator": "spp"}, {}, 2),
        (RATE, {"voices": "nearest"}, {"voices": "all"}, 2),
        (RATE, None, {}, 1),
    ],
)
def test_the_detector_starts_and_stops_turns(rate, filter_options, detector_options, passes, monkeypatch):
    async def main():
        audio = (conversation(rate) * 32767).astype(np.int16)
        noise_filter = None if filter_options is None else NoiseFilter(**filter_options)
        detector = VADProcessor(vad_analyzer=VoiceDetector(**detector_options))
        async with Call(noise_filter, detector, rate=rate).running() as call:
            for block in audio.reshape(-1, rate // 20):
                await call.say(block, rate // 10)
        return np.array(call.listener.turns) / rate

    streams = set()
    monkeypatch.setattr(
        adapters, "listen", lambda stream, audio: streams.add(stream) or listen(stream, audio)
    )
    late_s = asyncio.run(main()) - np.ravel(TURNS_S)
    assert np.all((late_s > 0.1) & (late_s < 0.5))
    assert len(streams) == passes


def test_the_detector_follows_its_parameters_and_a_new_rate():
    async def states(rate):
        detector.set_sample_rate(rate)
        audio = (conversation(rate) * 32767).astype(np.int16)
        return [await detector.analyze_audio(block.tobytes()) for block in audio.reshape(60, -1)]

    detector = VoiceDetector(voices="nearest")
    assert VADState.SPEAKING in asyncio.run(states(44100))
    assert VADState.SPEAKING in asyncio.run(states(8000))
    detector.set_params(VADParams(start_secs=3))
    assert VADState.SPEAKING not in asyncio.run(states(8000))


def test_the_event_loop_runs_while_it_compiles_and_no_audio_is_lost(monkeypatch):
    model, finished = slow_compiler(monkeypatch)
    monkeypatch.setattr("rtmask.integrations.pipecat._SETUP_WAIT_S", 0.05)

    async def main():
        async with Call(NoiseFilter(model=model)).running() as call:
            asyncio.get_running_loop().call_later(0.2, finished.set)
            return await call.say(audio)

    audio = pcm(0.5, RATE)
    np.testing.assert_array_equal(asyncio.run(main()), masked(audio, RATE))


@pytest.mark.parametrize("adapter", [NoiseFilter, VoiceDetector])
def test_bad_options_are_refused_before_the_call(adapter):
    with pytest.raises(ValueError, match="cannot read the model"):
        adapter(model="no such.npz")
