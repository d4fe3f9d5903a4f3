"""Everything that a stream remembers, in one block of memory that is set aside before the first frame."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.dsp.fft import scratch_floats, spectrum_floats
from rtmask.dsp.floors import FLOORS
from rtmask.dsp.frame import BINS, FRAME, PER_BAND, PER_BIN
from rtmask.dsp.gain import GAIN_MEMORY, GAIN_WORK
from rtmask.dsp.keypad import KEYPAD
from rtmask.dsp.neighbourhood import NEIGHBOURHOOD
from rtmask.dsp.offset import OFFSET
from rtmask.dsp.stereo import STEREO
from rtmask.dsp.upper_band import UPPER_BAND
from rtmask.kernels.jit import inline
from rtmask.kernels.memory import ROWS, Record, allocate, layout, record_at, round_up, row
from rtmask.kernels.simd import LANES

# The seam between the frame loop and an estimator. Changing `STATE.estimator` to another of these switches
# estimators between two frames.
ESTIMATOR = layout(
    function="i8",  # The address of estimate(plan, frame, memory, weights).
    weights="i8",
    memory="i8",  # One copy for each group, and unless it reads the waveform, for each of its sequences.
    memory_bytes="i8",
    reads_waveform="?",  # Wants `frame.waveform`, and runs once a step. Its answer is held in between.
    gives_gain="?",  # Fills `frame.gain` and `frame.voice_probability` itself.
    context_weight="f4",  # Of the past frames and the other bands in the neighbourhood.
    future_weight="f4",
    threshold="f4",
    tuned_odds="f4",  # Of the model's own threshold.
    threshold_odds="f4",  # Of the threshold in use, over `tuned_odds`. It divides the soft gain's odds.
    gain_rule="i8",
)

CHANNEL = layout(energy="f4", offset=OFFSET)

# The channels that are decided together: each on its own, or all of them if they are linked.
GROUP = layout(
    strongest_channel="i8",
    neighbourhood=NEIGHBOURHOOD,
    gain=PER_BIN,  # Of the frame that was decided last, before the attenuation floor.
)

# Stages build on the frame 16 ms before. A short delay has several hops in that time, and so several
# interleaved sequences of frames. This is what the stages remember of one.
SEQUENCE = layout(floors=FLOORS, gain=GAIN_MEMORY, keypad=KEYPAD, upper_band=UPPER_BAND, stereo=STEREO)

_TABLES = (
    *("channel_records", "group_records", "sequences", "frames"),
    *("history", "spectra", "removal", "overlap", "output", "signal", "scratch"),
)

STATE = layout(
    # Addresses.
    step="i8",
    plan="i8",
    estimator="i8",
    # Controls, which another thread may change while the stream runs.
    binary="?",
    gain_floor="f4",
    # Sizes.
    channels="i8",
    groups="i8",
    group_channels="i8",
    lookahead="i8",
    hop_samples="i8",
    hops_per_step="i8",
    history_samples="i8",
    # Progress.
    filled_samples="i8",
    hops="i8",
    newest_slot="i8",  # Frames and their spectra wait for the lookahead in rings.
    gliding_floor="f4",  # Follows `gain_floor`.
    # Results for the frame that was decided last: the highest of any group.
    voice_probability="f4",
    probability=PER_BAND,
    # Work space.
    band_mask=PER_BAND,
    gain_work=GAIN_WORK,
    **dict.fromkeys(_TABLES, ROWS),
)

# From here on, the bytes are what the audio so far has left. They fit any stream of the same sizes.
PROGRESS_START = STATE.fields["filled_samples"][1]  # type: ignore[index]


@functools.lru_cache(maxsize=32)
def blank_state(
    frame_samples: int, hop_samples: int, channels: int, groups: int, lookahead: int
) -> NDArray[np.uint8]:
    """The bytes of a new stream: a STATE record, then the tables that it points to."""
    hops_per_step, history_samples = (
        frame_samples // (2 * hop_samples),
        frame_samples + lookahead * hop_samples,
    )
    rows_and_floats = {
        "channel_records": (channels, CHANNEL.itemsize // 4),
        "group_records": (groups, GROUP.itemsize // 4),
        "sequences": (groups * hops_per_step, SEQUENCE.itemsize // 4),
        "frames": (groups * (lookahead + 1), FRAME.itemsize // 4),
        "history": (channels, history_samples + LANES),
        "spectra": (channels * (lookahead + 1), spectrum_floats(frame_samples)),
        "removal": (channels, max(frame_samples // 2, BINS) + 2 * LANES),
        "overlap": (channels, hop_samples),
        "output": (channels, hop_samples),
        "signal": (1, frame_samples + LANES),
        "scratch": (1, scratch_floats(frame_samples)),
    }
    header: Any = np.zeros((), STATE)
    header["channels"], header["groups"], header["group_channels"] = channels, groups, channels // groups
    header["hop_samples"], header["hops_per_step"] = hop_samples, hops_per_step
    header["lookahead"], header["history_samples"] = lookahead, history_samples
    end = STATE.itemsize
    for name, (rows, floats) in rows_and_floats.items():
        row_bytes = 4 * round_up(floats, LANES)
        header[name] = (end - STATE.fields[name][1], row_bytes)  # type: ignore[index]
        end += rows * row_bytes
    memory = allocate(np.uint8, end)
    memory[: STATE.itemsize] = np.frombuffer(header.tobytes(), np.uint8)
    return memory


def first_record(memory: NDArray[np.uint8], table: str, dtype: np.dtype) -> Any:
    """For Python: the record in the first row of one of a stream's tables."""
    start = STATE.fields[table][1] + np.ndarray(1, STATE, memory)[0][table]["offset_bytes"]  # type: ignore[index]
    return np.ndarray(1, dtype, memory, start)[0]


@inline
def oldest_slot(state: Record) -> int:
    """That of the frame to decide now, which is also where the next frame goes."""
    return state.newest_slot + 1 if state.newest_slot < state.lookahead else 0


@inline
def channel_of(state: Record, channel: int) -> Record:
    return record_at(row(state.channel_records, channel), CHANNEL)


@inline
def group_of(state: Record, group: int) -> Record:
    return record_at(row(state.group_records, group), GROUP)


@inline
def frame_of(state: Record, group: int, slot: int) -> Record:
    return record_at(row(state.frames, slot * state.groups + group), FRAME)


@inline
def sequence_index(state: Record, group: int, hop: int) -> int:
    """A group's first sequence is the one whose frames end on whole 16 ms steps."""
    return group * state.hops_per_step + (~hop & (state.hops_per_step - 1))


@inline
def sequence_of(state: Record, group: int, hop: int) -> Record:
    return record_at(row(state.sequences, sequence_index(state, group, hop)), SEQUENCE)
