"""Turning decoded frames into unbroken sound that follows their timestamps.

Timestamps stray from the count of samples in three ways. Jitter is ignored. A step that lasts is filled
with silence, or its overlap is left out. Drift, from a sound card whose clock is not the camera's, is
resampled away. Sound that has neither steps nor drift passes bit for bit.
"""

import collections
import contextlib
from collections.abc import Iterator
from fractions import Fraction

import av

from rtmask.files.demuxing import LONGEST_PAUSE_SECONDS
from rtmask.files.source import AudioInfo, Block, cut_short, log

SAMPLE_FORMATS = {"s16": "int16", "s32": "int32", "flt": "float32", "dbl": "float64"}
_TOLERANCE_SECONDS = 0.008  # Of steps, and of drift: together they stay within 20 ms.
_LASTING_SECONDS = 1.0  # How long a step must hold.
_CERTAIN_SECONDS = 0.1  # A pause this long is believed even just before the end.
_LONGEST_OVERLAP_SECONDS = 0.5  # More is a clock that was set back, and no reason to lose sound.
_SMOOTHING = 0.2  # For each frame. It tells drift from jitter.
_BLOCK_SECONDS = 0.5  # The resampler takes a second to make up an error, and must be told again before that.

Timed = tuple[av.AudioFrame, float]  # With how far its timestamp is ahead of the samples before it, in s.


def blocks_of(
    frames: Iterator[av.AudioFrame], info: AudioInfo, tick_seconds: float | None
) -> Iterator[Block]:
    """`tick_seconds` is the unit of the timestamps, or None where they only count samples."""
    if tick_seconds:
        timed = _without_steps(_offsets(frames, info, tick_seconds), info)
        block_frames = min(info.block_frames, round(_BLOCK_SECONDS * info.rate))
    else:
        timed, block_frames = ((frame, 0.0) for frame in frames), info.block_frames
    interleaver = None
    for frame in _without_drift(_gathered(timed, info, block_frames), info, block_frames):
        if (frame.sample_rate, frame.layout.nb_channels) != (info.rate, info.channels):
            raise _changes(info)
        packed = frame.format.packed.name
        interleaver = interleaver or av.AudioResampler(
            packed if packed in SAMPLE_FORMATS else "s16", threads=1
        )
        for interleaved in interleaver.resample(frame):
            yield interleaved.to_ndarray().reshape(-1, info.channels)


def _changes(info: AudioInfo) -> ValueError:
    return ValueError(f"{info.origin} changes its rate or channels part-way: convert it with ffmpeg")


def _offsets(frames: Iterator[av.AudioFrame], info: AudioInfo, tick_seconds: float) -> Iterator[Timed]:
    samples, offset = 0, 0.0
    for frame in frames:
        if (pts := frame.pts) is not None:
            offset = pts * tick_seconds - info.start_seconds - samples / info.rate
        samples += frame.samples
        yield frame, offset


def _without_steps(timed: Iterator[Timed], info: AudioInfo) -> Iterator[Timed]:
    """The offsets that remain are drift and jitter."""
    ahead: collections.deque[Timed] = collections.deque()
    ahead_samples, wanted_samples = 0, _LASTING_SECONDS * info.rate
    stepped = drift = paused = 0.0
    overlap_samples = 0
    while True:
        while ahead_samples < wanted_samples and (item := next(timed, None)):
            ahead.append(item)
            ahead_samples += item[0].samples
        if not ahead:
            return
        frame, offset = ahead[0]
        error = offset - stepped - drift
        if abs(error) <= _TOLERANCE_SECONDS:
            drift += _SMOOTHING * error
        elif error > _CERTAIN_SECONDS or ahead_samples >= wanted_samples / 4:  # There is less at the end.
            lasting = (min if error > 0 else max)(offset for _, offset in ahead) - stepped - drift
            if lasting * error > 0 and abs(lasting) > _TOLERANCE_SECONDS:
                stepped += lasting
                paused += max(lasting, 0)
                if lasting > LONGEST_PAUSE_SECONDS or paused > 24 * LONGEST_PAUSE_SECONDS:
                    raise cut_short(info.origin, f"its times jump by {lasting:.0f} s")
                if lasting > 0:
                    yield from ((silence, drift) for silence in _silence(frame, round(lasting * info.rate)))
                elif lasting > -_LONGEST_OVERLAP_SECONDS:
                    overlap_samples -= round(lasting * info.rate)
        ahead.popleft()
        ahead_samples -= frame.samples
        if overlap_samples >= frame.samples:
            overlap_samples -= frame.samples
            continue
        if overlap_samples:
            frame, overlap_samples = _after(frame, overlap_samples), 0
        yield frame, offset - stepped


def _silence(like: av.AudioFrame, samples: int) -> Iterator[av.AudioFrame]:
    most = max(like.sample_rate // 10, 1)
    for done in range(0, samples, most):
        frame = av.AudioFrame(like.format.name, like.layout, min(most, samples - done))
        frame.sample_rate = like.sample_rate
        for plane in frame.planes:
            plane.update((b"\x80" if like.format.bits == 8 else b"\0") * plane.buffer_size)
        yield frame


def _after(frame: av.AudioFrame, samples: int) -> av.AudioFrame:
    queue, frame.pts = av.AudioFifo(), None
    queue.write(frame)
    queue.read(samples)
    return queue.read() or frame


def _gathered(timed: Iterator[Timed], info: AudioInfo, block_frames: int) -> Iterator[Timed]:
    """The decoder's frames are small, and each later step has a fixed cost. The offsets become the drift."""
    queue, offsets = av.AudioFifo(), list[float]()

    def emptied() -> Iterator[Timed]:
        if block := queue.read():
            yield block, max(min(offsets), 0) + min(max(offsets), 0)  # As much as all its frames agree on.
        offsets.clear()

    for frame, offset in timed:
        frame.pts = None  # Or the queue insists on unbroken times.
        try:
            queue.write(frame)
        except ValueError:
            raise _changes(info) from None
        offsets.append(offset)
        if queue.samples >= block_frames:
            yield from emptied()
    yield from emptied()


def _without_drift(timed: Iterator[Timed], info: AudioInfo, block_frames: int) -> Iterator[av.AudioFrame]:
    """From where the drift first matters, FFmpeg's resampler follows it."""
    graph, samples = None, 0
    for frame, drift in timed:
        if graph is None and (abs(drift) <= _TOLERANCE_SECONDS or frame.samples < block_frames):
            yield frame
            continue
        frame.time_base = Fraction(1, info.rate)
        frame.pts = samples + round(drift * info.rate) if graph else 0
        samples += frame.samples
        if graph is None:
            log.warning(
                "%s: its sound drifts from its timestamps, and is resampled to follow them.", info.origin
            )
            graph = av.filter.Graph()
            follow = "flags=res:internal_sample_fmt=fltp:min_comp=0:min_hard_comp=1000:max_soft_comp=0.1"
            source = graph.add_abuffer(
                sample_rate=frame.sample_rate,
                format=frame.format,
                layout=frame.layout,
                time_base=frame.time_base,
            )
            same = graph.add("aformat", sample_fmts=frame.format.name)
            graph.link_nodes(
                source, graph.add("aresample", follow), same, graph.add("abuffersink")
            ).configure()
        yield from _filtered(graph, frame)
    if graph:
        yield from _filtered(graph, None)


def _filtered(graph: av.filter.Graph, frame: av.AudioFrame | None) -> Iterator[av.AudioFrame]:
    graph.push(frame)
    with contextlib.suppress(BlockingIOError, EOFError):
        while isinstance(pulled := graph.pull(), av.AudioFrame):
            yield pulled
