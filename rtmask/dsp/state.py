"""Everything that a stream remembers, in one block of memory that is set aside before the first frame."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.dsp.fft import scratch_floats, spectrum_floats
from rtmask.dsp.frame import BINS, FRAME, PADDED_BANDS
from rtmask.dsp.gain import GAIN_WORK
from rtmask.dsp.neighbourhood import ARM
from rtmask.kernels.jit import inline
from rtmask.kernels.memory import ROWS, Record, allocate, layout, record_at, round_up, row
from rtmask.kernels.simd import LANES
from rtmask.options import MAX_CHANNELS

# The seam between the frame loop and an estimator. Changing `STATE.estimator` to another of these switches
# estimators between two frames.
ESTIMATOR = layout(
    function="i8",  # The address of estimate(plan, frame, memory, weights).
    weights="i8",
    memory="i8",  # One copy for each hop of a 16 ms step, so that every copy sees 16 ms steps.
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

_TABLES = ("frames", "history", "spectra", "overlap", "output", "signal", "removal", "scratch")

STATE = layout(
    # Addresses.
    step="i8",
    plan="i8",
    estimator="i8",
    # Controls, which another thread may change while the stream runs.
    binary="?",
    gain_floor="f4",
    gliding_floor="f4",  # Follows `gain_floor`.
    # Sizes.
    channels="i8",
    lookahead="i8",
    hop_samples="i8",
    history_samples="i8",
    ring_frames="i8",
    # Progress.
    filled_samples="i8",
    hops="i8",
    newest_slot="i8",
    spectrum_slot="i8",
    strongest_channel="i8",
    # Results for the frame that was synthesised last.
    voice_probability="f4",
    probability=("f4", PADDED_BANDS),
    # Work space.
    channel_energy=("f4", MAX_CHANNELS),
    time_sum=("f4", PADDED_BANDS),
    band_mask=("f4", PADDED_BANDS),
    bin_mask=("f4", BINS),
    gain_work=GAIN_WORK,
    **dict.fromkeys(_TABLES, ROWS),
)

# From here on, the bytes are what the audio so far has left. They fit any stream of the same sizes.
PROGRESS_START = STATE.fields["filled_samples"][1]  # type: ignore[index]


@functools.lru_cache(maxsize=32)
def blank_state(frame_samples: int, hop_samples: int, channels: int, lookahead: int) -> NDArray[np.uint8]:
    """The bytes of a new stream: a STATE record, then the tables that it points to."""
    ring_frames = ARM * frame_samples // (2 * hop_samples) + lookahead + 1
    history_samples = frame_samples + lookahead * hop_samples
    rows_and_floats = {
        "frames": (ring_frames, FRAME.itemsize // 4),
        "history": (channels, history_samples + LANES),
        "spectra": (channels * (lookahead + 1), spectrum_floats(frame_samples)),
        "overlap": (channels, hop_samples),
        "output": (channels, hop_samples),
        "signal": (1, frame_samples + LANES),
        "removal": (1, max(frame_samples // 2 + 2 * LANES, BINS)),
        "scratch": (1, scratch_floats(frame_samples)),
    }
    header: Any = np.zeros((), STATE)
    header["channels"], header["lookahead"], header["ring_frames"] = channels, lookahead, ring_frames
    header["hop_samples"], header["history_samples"] = hop_samples, history_samples
    end = STATE.itemsize
    for name, (rows, floats) in rows_and_floats.items():
        row_bytes = 4 * round_up(floats, LANES)
        header[name] = (end - STATE.fields[name][1], row_bytes)  # type: ignore[index]
        end += rows * row_bytes
    memory = allocate(np.uint8, end)
    memory[: STATE.itemsize] = np.frombuffer(header.tobytes(), np.uint8)
    return memory


@inline
def frame_before(state: Record, hops: int) -> Record:
    """The frame that many hops before the newest."""
    slot = state.newest_slot - hops
    return record_at(row(state.frames, slot + state.ring_frames if slot < 0 else slot), FRAME)
