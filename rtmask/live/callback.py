"""The two functions that PortAudio calls. They are C functions: they never take the GIL, allocate or wait.

microphone -> `capture` -> incoming ring -> `render`: follower, engine, limiter -> headphones
"""

from numba import types

from rtmask.dsp.blocks import run_block
from rtmask.dsp.state import STATE
from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Floats, Record, fence, floats_at, layout, record_at, skip
from rtmask.live.drift import CHUNK_FRAMES, FOLLOWER, idle, interpolate, steer
from rtmask.live.limiter import LIMITER, limit
from rtmask.live.ring import RING, fetch, push
from rtmask.options import MAX_CHANNELS

# PortAudio's PaStreamCallback: input, output, frame count, times, status flags, user data.
SIGNATURE = types.intc(types.intp, types.intp, types.ulong, types.intp, types.ulong, types.intp)
CONTINUE = 0
LOST_SAMPLES = 0b1111  # The status flags for an underflow or overflow, in either direction.

TALLY = layout(calls="i8", frames="i8", dropouts="i8", dropping="?")

RELAY = layout(
    engine="i8",
    incoming="i8",  # Three rings: from the microphone or the file, into the engine, and out of the limiter.
    dry="i8",
    heard="i8",
    from_microphone="?",
    sink_channels="i8",
    sink_order=("i1", MAX_CHANNELS),  # Which of the engine's channels each of the device's plays.
    running="?",  # Until this is set the output is silent, and nothing is taken from a file.
    file_ended="?",
    file_position="i8",
    late_frames="i8",  # Silence that was played while waiting for the file.
    captured=TALLY,
    rendered=TALLY,
    limiter=LIMITER,
    follower=FOLLOWER,
    work=("f4", CHUNK_FRAMES * MAX_CHANNELS),
)


def capture(source: int, sink: int, frame_count: int, times: int, flags: int, address: int) -> int:
    relay, frames = record_at(address, RELAY), types.intp(frame_count)
    push(record_at(relay.incoming, RING), floats_at(source), frames)
    relay.follower.largest_block = max(relay.follower.largest_block, frames)
    _count(relay.captured, frames, relay.running and flags & LOST_SAMPLES != 0)
    return CONTINUE


def render(source: int, sink: int, frame_count: int, times: int, flags: int, address: int) -> int:
    relay, frames = record_at(address, RELAY), types.intp(frame_count)
    written, lost = record_at(relay.incoming, RING).written, False
    if relay.running:
        lost = flags & LOST_SAMPLES != 0
        if relay.from_microphone:
            steer(relay.follower, written, frames)
        for done in range(0, frames, CHUNK_FRAMES):
            output = skip(floats_at(sink), done * relay.sink_channels)
            lost |= not _render_chunk(relay, output, min(CHUNK_FRAMES, frames - done))
    else:
        if relay.from_microphone:
            idle(relay.follower, written, frames)
        _clear(floats_at(sink), frames * relay.sink_channels)
    _count(relay.rendered, frames, lost)
    return CONTINUE


@kernel
def _render_chunk(relay: Record, sink: Floats, frames: int) -> bool:
    """Returns False if the file's samples came too late."""
    incoming, heard, work = (
        record_at(relay.incoming, RING),
        record_at(relay.heard, RING),
        floats_at(relay.work),
    )
    channels, in_time = heard.channels, True
    if relay.from_microphone:
        interpolate(relay.follower, incoming, work, frames)
    else:
        in_time = _read_file(relay, incoming, work, frames)
    push(record_at(relay.dry, RING), work, frames)
    run_block(record_at(relay.engine, STATE), work, work, frames)
    limit(relay.limiter, work, heard.written, frames, channels)
    push(heard, work, frames)
    for channel in range(relay.sink_channels):
        for n in range(frames):
            sink[n * relay.sink_channels + channel] = work[n * channels + relay.sink_order[channel]]
    return in_time


@kernel
def _read_file(relay: Record, ring: Record, sink: Floats, frames: int) -> bool:
    ended = relay.file_ended
    fence()
    ready = min(frames, ring.written - relay.file_position)
    fetch(ring, relay.file_position, sink, ready)
    _clear(skip(sink, ready * ring.channels), (frames - ready) * ring.channels)
    fence()  # The writer may reuse the frames as soon as it sees the new position.
    relay.file_position += ready
    relay.late_frames += 0 if ended else frames - ready
    return ended or ready == frames


@kernel
def _clear(samples: Floats, count: int) -> None:
    for n in range(count):
        samples[n] = 0


@kernel
def _count(tally: Record, frames: int, dropping: bool) -> None:
    """A run of calls that lose samples is one dropout."""
    tally.calls += 1
    tally.frames += frames
    tally.dropouts += dropping and not tally.dropping
    tally.dropping = dropping
