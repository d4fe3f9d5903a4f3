"""A noise filter for LiveKit."""

from typing import Any, Unpack

import numpy as np
from livekit import rtc

from rtmask.dsp.plan import frame_samples
from rtmask.integrations.call import Call
from rtmask.options import Keywords


class NoiseFilter(rtc.FrameProcessor[rtc.AudioFrame]):
    """For the `noise_cancellation` of an agent's `AudioInputOptions` or of an `rtc.AudioStream`: one each.

    `options` are those of `rtmask.Stream`, with the defaults "net" and `max_attenuation=20`. If the cache is
    empty, frames pass unchanged until the compiler has finished.
    """

    def __init__(self, **options: Unpack[Keywords]) -> None:
        self._call = Call(options)
        self._enabled, self._has_missed_audio = True, False
        self._participant: str | None = None

    @property
    def enabled(self) -> bool:
        return self._enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._enabled = bool(value)
        self._has_missed_audio |= not value

    def update_options(self, **options: Unpack[Keywords]) -> None:
        """`max_attenuation` glides to its new value. Any other change starts afresh."""
        self._call.update(options)

    def _process(self, frame: rtc.AudioFrame) -> rtc.AudioFrame:
        # An agent sends the audio from before it joined here, even if the filter is disabled.
        if not (self._enabled and (self._call.has_stream or self._call.is_ready())):
            return frame
        rate, channels, samples = frame.sample_rate, frame.num_channels, frame.samples_per_channel
        stream = self._call.stream(rate, channels)
        if self._has_missed_audio:  # Silence pushes the old sound out, and leaves what has been learnt.
            stream.process(np.zeros((stream.delay + frame_samples(rate), channels), np.int16))
            self._has_missed_audio = False
        pcm = np.frombuffer(frame.data, np.int16, samples * channels).reshape(samples, channels)
        masked = bytearray(stream.process(pcm).data)  # Writable, like LiveKit's own.
        return rtc.AudioFrame(masked, rate, channels, samples, userdata=frame.userdata)

    def _on_stream_info_updated(self, *, participant_identity: str, **_: Any) -> None:
        """An agent keeps its filter when it turns to another participant."""
        if participant_identity != self._participant:
            self._participant = participant_identity
            self._call.forget()

    def _close(self) -> None:
        self._call.forget()
