"""What a callback notes about its stream: lost samples, its own lateness, and the delay in the device."""

from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Record, layout

TIMES = layout(recorded="f8", now="f8", audible="f8")  # PortAudio's PaStreamCallbackTimeInfo, in seconds.

FORGIVEN_SHARE = 0.05  # Of the time that passes. Otherwise a device's slow clock would pile up as lateness.
SUSPENDED_SECONDS = 0.5  # A longer gap is no lateness: the program was stopped, or the computer slept.
LONGEST_DEVICE_SECONDS = 2  # Some drivers give no times, or wild ones.
MEAN_SECONDS = 0.3

TALLY = layout(
    rate="f8",
    frames="i8",
    dropouts="i8",
    dropping="?",
    called_at="f8",
    block_seconds="f8",
    late_seconds="f8",
    worst_late_seconds="f8",  # Its reader sets it back to zero.
    device_seconds="f8",  # The mean delay between the callback and the air.
)


@kernel
def note_call(tally: Record, frames: int, now: float, device_seconds: float) -> None:
    """A call is due when the frames of the one before have passed."""
    late = tally.late_seconds + (now - tally.called_at) * (1 - FORGIVEN_SHARE) - tally.block_seconds
    tally.late_seconds = late if 0 < late < SUSPENDED_SECONDS else 0
    tally.worst_late_seconds = max(tally.worst_late_seconds, tally.late_seconds)
    tally.called_at, tally.block_seconds = now, frames / tally.rate
    tally.frames += frames
    if frames and 0 <= device_seconds < LONGEST_DEVICE_SECONDS:
        share = frames / max(frames, min(tally.frames / 4, MEAN_SECONDS * tally.rate))
        tally.device_seconds += share * (device_seconds - tally.device_seconds)


@kernel
def note_loss(tally: Record, dropping: bool) -> None:
    """A run of calls that lose samples is one dropout."""
    tally.dropouts += dropping and not tally.dropping
    tally.dropping = dropping
