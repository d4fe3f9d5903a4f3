"""A noise filter and a voice detector for pipecat."""

from typing import Unpack

import numpy as np
from numpy.typing import NDArray
from pipecat.audio.filters.base_audio_filter import BaseAudioFilter
from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADParams, VADState
from pipecat.frames.frames import FilterControlFrame, FilterEnableFrame, FilterUpdateSettingsFrame

from rtmask.dsp.plan import frame_samples
from rtmask.integrations.call import Call, listen
from rtmask.options import Keywords, checked_channels, checked_rate

_SETUP_WAIT_S = 15  # pipecat gives up on a setup that takes 20.
_START_S = 0.16  # The stream's own start delay makes it pipecat's usual 0.2.


class _Masked(bytes):
    """Audio that brings the filter's findings along to the detector.

    That saves a second pass, which would also take some of what is left of the noise for speech.
    """

    confidences: NDArray[np.float32]
    model_id: int
    is_net: bool


class NoiseFilter(BaseAudioFilter):
    """For `TransportParams(audio_in_filter=...)`.

    `options` are those of `rtmask.Stream`, with the defaults "net" and `max_attenuation=20`. pipecat does not
    tell a filter the transport's `audio_in_channels`, so give any other number than 1 as `channels`.
    """

    def __init__(self, channels: int = 1, **options: Unpack[Keywords]) -> None:
        self._channels, self._call = checked_channels(channels), Call(options)
        self._rate, self._unfinished = 0, b""

    async def start(self, sample_rate: int) -> None:
        await self.stop()
        self._rate = checked_rate(sample_rate)
        await self._call.ready(_SETUP_WAIT_S)

    async def stop(self) -> None:
        self._call.forget()
        self._rate, self._unfinished = 0, b""

    async def process_frame(self, frame: FilterControlFrame) -> None:
        if isinstance(frame, FilterEnableFrame):
            self._call.set_bypass(not frame.enable)
        elif isinstance(frame, FilterUpdateSettingsFrame):
            self._call.update(frame.settings)

    async def filter(self, audio: bytes) -> bytes:
        if not self._call.has_stream:
            await self._call.ready()
        if not self._rate:
            return audio
        audio = self._unfinished + audio  # A socket may cut a sample in two.
        whole = len(audio) - len(audio) % (2 * self._channels)
        self._unfinished = audio[whole:]
        samples = np.frombuffer(audio, np.int16, whole // 2).reshape(-1, self._channels)
        samples, confidences = listen(self._call.stream(self._rate, self._channels), samples)
        masked, model = _Masked(samples.data), self._call.model
        # A detector takes all audio for mono.
        masked.confidences = confidences.repeat(self._channels) if self._channels > 1 else confidences
        masked.model_id, masked.is_net = id(model), model.estimator.name == "net"
        return masked


class VoiceDetector(VADAnalyzer):
    """In place of `SileroVADAnalyzer`, at any rate. `options` are those of `rtmask.Stream`, with "net".

    Behind a `NoiseFilter` with "net" it uses what that has heard, unless `options` name another model.
    """

    def __init__(
        self, *, sample_rate: int | None = None, params: VADParams | None = None, **options: Unpack[Keywords]
    ) -> None:
        self._call = Call(options)
        self._takes_any_net = not any(map(options.get, ("estimator", "model", "voices")))
        self._confidences = np.zeros(0, np.float32)  # The filter's, for samples that await analysis.
        super().__init__(sample_rate=sample_rate, params=params or VADParams(start_secs=_START_S))

    def num_frames_required(self) -> int:
        return frame_samples(checked_rate(self.sample_rate))

    async def analyze_audio(self, buffer: bytes) -> VADState:
        if isinstance(buffer, _Masked) and (
            buffer.model_id == id(self._call.model) or (buffer.is_net and self._takes_any_net)
        ):
            self._confidences = np.concatenate([self._confidences, buffer.confidences])
        else:
            self._confidences = self._confidences[:0]
        return await super().analyze_audio(buffer)

    def voice_confidence(self, buffer: bytes) -> float:
        """The highest probability in 32 ms, or 0 outside a turn. It runs in a thread that may wait."""
        samples = np.frombuffer(buffer, np.int16)
        if len(self._confidences) >= len(samples):
            confidences, self._confidences = (
                self._confidences[: len(samples)],
                self._confidences[len(samples) :],
            )
        else:
            confidences = listen(self._call.stream(self.sample_rate, 1), samples)[1]
        return float(confidences.max(initial=0))

    async def cleanup(self) -> None:
        await super().cleanup()
        self._call.forget()
