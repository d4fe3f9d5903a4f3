"""The functions that PortAudio calls. They are C functions: they never take the GIL, allocate or wait.

microphone -> `capture` -> incoming ring -> `render`: follower, engine, limiter -> headphones

Where both run on one clock, a duplex stream calls `render` alone, and hands it the microphone's block.
"""

from numba import types

from rtmask.dsp.blocks import run_block
from rtmask.dsp.state import STATE
from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Floats, Record, fence, floats_at, layout, record_at, skip
from rtmask.live.drift import CHUNK_FRAMES, FOLLOWER, idle, interpolate, note_block, steer
from rtmask.live.handover import TURN, join_input, join_output, next_frames, runs_engine
from rtmask.live.limiter import LIMITER, limit
from rtmask.live.ring import RING, fetch, push
from rtmask.live.tally import TALLY, TIMES, note_call, note_loss
from rtmask.options import MAX_CHANNELS

# PortAudio's PaStreamCallback: input, output, frame count, times, status flags, user data.
SIGNATURE = types.intc(types.intp, types.intp, types.ulong, types.intp, types.ulong, types.intp)
CONTINUE = 0
LOST_SAMPLES = 0b1111  # The status flags for an underflow or overflow, in either direction.

RELAY = layout(
    engine="i8",
    dry="i8",  # Two rings: into the engine, and out of the limiter.
    heard="i8",
    from_microphone="?",
    sink_channels="i8",
    sink_order=("i1", MAX_CHANNELS),  # Which of the engine's channels each of the device's plays.
    running="?",  # Until this is set the output is silent, and nothing is taken from a file.
    file_ended="?",
    file_position="i8",
    late_frames="i8",  # Silence that was played while waiting for the file.
    limiter=LIMITER,
)

# The user data of one pair of streams.
LINK = layout(
    relay="i8",
    incoming="i8",  # The ring from the microphone or the file.
    settled="?",  # A new stream's first calls report losses that nobody hears.
    captured=TALLY,
    rendered=TALLY,
    follower=FOLLOWER,
    turn=TURN,
    work=("f4", CHUNK_FRAMES * MAX_CHANNELS),
)


def capture(source: int, sink: int, frame_count: int, times_address: int, flags: int, address: int) -> int:
    link, times, frames = record_at(address, LINK), record_at(times_address, TIMES), types.intp(frame_count)
    push(record_at(link.incoming, RING), floats_at(source), frames)
    note_block(link.follower, frames)
    _note_capture(link.captured, times, frames)
    note_loss(link.captured, link.settled and flags & LOST_SAMPLES != 0)
    return CONTINUE


def render(source: int, sink: int, frame_count: int, times_address: int, flags: int, address: int) -> int:
    link, times, frames = record_at(address, LINK), record_at(times_address, TIMES), types.intp(frame_count)
    relay, incoming, work = record_at(link.relay, RELAY), record_at(link.incoming, RING), floats_at(link.work)
    lost, done = link.settled and flags & LOST_SAMPLES != 0, 0
    listening = relay.running and link.settled
    if source:
        _note_capture(link.captured, times, frames)
    elif relay.from_microphone:
        written, waited = incoming.written, times.now - link.captured.called_at
        if listening:
            steer(link.follower, written, waited, frames)
        else:
            idle(link.follower, written, waited, frames)
    while listening and done < frames:
        audible = times.audible + done / link.rendered.rate
        count = next_frames(
            link.turn, record_at(relay.heard, RING), min(CHUNK_FRAMES, frames - done), audible
        )
        if source:
            for n in range(count):
                work[n] = floats_at(source)[done + n]
        elif relay.from_microphone:
            interpolate(link.follower, incoming, work, count)
        else:
            lost |= not _read_file(relay, incoming, work, count)
        _play(relay, link.turn, work, skip(floats_at(sink), done * relay.sink_channels), count)
        done += count
    _clear(skip(floats_at(sink), done * relay.sink_channels), (frames - done) * relay.sink_channels)
    note_call(link.rendered, frames, times.now, times.audible - times.now)
    note_loss(link.rendered, lost)
    return CONTINUE


@kernel
def _note_capture(tally: Record, times: Record, frames: int) -> None:
    note_call(tally, frames, times.now, max(times.now - times.recorded, frames / tally.rate))


@kernel
def _play(relay: Record, turn: Record, work: Floats, sink: Floats, frames: int) -> None:
    heard = record_at(relay.heard, RING)
    channels = heard.channels
    join_input(turn, work, frames)
    if runs_engine(turn):
        push(record_at(relay.dry, RING), work, frames)
        run_block(record_at(relay.engine, STATE), work, work, frames)
        limit(relay.limiter, work, heard.written, frames, channels)
        push(heard, work, frames)
    join_output(turn, heard, work, frames)
    for channel in range(relay.sink_channels):
        for n in range(frames):
            sink[n * relay.sink_channels + channel] = work[n * channels + relay.sink_order[channel]]


@kernel
def _read_file(relay: Record, ring: Record, sink: Floats, frames: int) -> bool:
    """Returns False if the file's samples came too late."""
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
