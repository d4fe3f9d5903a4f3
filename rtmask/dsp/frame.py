"""The grid, and the record that passes between the frame loop and an estimator."""

from rtmask.kernels.memory import layout
from rtmask.kernels.simd import LANES

CORE_RATE_HZ = 16_000
FRAME_MS = 32
FRAMES_PER_SECOND = 62.5

CORE_BINS = 256  # 0 to 8 kHz, about 31.25 Hz apart at every rate.
BINS = 3 * CORE_BINS  # To 24 kHz. A stream uses the first `plan.bins` of them.
BANDS = 25
PADDED_BANDS = 2 * LANES
WAVEFORM_SAMPLES = 256

POWER_FLOOR = 1e-28  # Far below any signal, and far enough above the denormals, which are slow.

PER_BIN = ("f4", BINS)
PER_CORE_BIN = ("f4", CORE_BINS)
PER_BAND = ("f4", PADDED_BANDS)

# One 32 ms frame of one channel, or of all if they are linked. No stage keeps its memory here.
FRAME = layout(
    # What an estimator is given.
    age_frames="i8",  # 16 ms steps with sound since the start or a new noise floor, counting this one.
    audible="?",  # Neither digital silence nor a mute's floor.
    muted="?",  # The noise is that of a mute or a closed gate.
    held="?",  # A note has been held for longer than a spoken vowel.
    channels="i8",
    spectra="i8",  # The address of the channels' spectra, one after another, while the estimator runs.
    power=PER_BIN,  # |Y|^2, summed over the channels.
    noise_power=PER_BIN,  # v
    presence=PER_BIN,  # P, the speech presence probability.
    waveform=("f4", WAVEFORM_SAMPLES),  # The newest 16 ms at 16 kHz, for estimators that ask for it.
    # What it answers. All but the first are for estimators that give their own gain.
    band_probability=PER_BAND,
    voice_probability="f4",
    gain=PER_BIN,  # 0 to 1, before the attenuation floor.
    gain_bins="i8",  # How many bins `gain` covers, in whole vectors, if more than the core bins.
)
