"""What is known about one 32 ms frame. Each stage fills in its fields, from this frame and the last."""

from rtmask.kernels.memory import layout
from rtmask.kernels.simd import LANES

CORE_RATE_HZ = 16_000
FRAME_MS = 32
FRAMES_PER_SECOND = 62.5

CORE_BINS = 256  # 0 to 8 kHz, about 31.25 Hz apart at every rate.
UPPER_BANDS = LANES  # 8 to 24 kHz follow the core bins, as the mean power of each 32 bins.
UPPER_BAND_BINS = 32
BINS = CORE_BINS + UPPER_BANDS
BANDS = 25
PADDED_BANDS = 2 * LANES
WAVEFORM_SAMPLES = 256

POWER_FLOOR = 1e-28  # Far below any signal, and far enough above the denormals, which are slow.

_PER_BIN = ("f4", BINS)
_PER_CORE_BIN = ("f4", CORE_BINS)
_MARGIN = ("f4", LANES)  # Zeros, for the stages that read a bin's neighbours.

FRAME = layout(
    age_frames="i8",  # 16 ms steps with sound in them so far, counting this one.
    audible="?",  # Not digital silence.
    channels="i8",
    spectra="i8",  # The address of the channels' spectra, one after another, while the estimator runs.
    voice_probability="f4",
    log_speech_energy="f4",
    speech_level="f4",
    margin_0=_MARGIN,
    power=_PER_BIN,  # |Y|^2, summed over the channels.
    margin_1=_MARGIN,
    noise_power=_PER_BIN,  # v
    presence=_PER_BIN,  # P, the speech presence probability.
    mean_presence=_PER_BIN,  # Pbar
    recent_power=_PER_BIN,  # These two serve the start-up only.
    lowest_power=_PER_BIN,
    margin_2=_MARGIN,
    log_snr=_PER_CORE_BIN,  # This and the next six carry the soft gain's cues from frame to frame.
    margin_3=_MARGIN,
    speech_snr=_PER_CORE_BIN,
    surrounding_snr=_PER_CORE_BIN,
    lasting_snr=_PER_CORE_BIN,
    pause_log_power=_PER_CORE_BIN,
    pause_snr=_PER_CORE_BIN,
    frame_cues=("f4", LANES),
    band_probability=("f4", PADDED_BANDS),  # The estimator's answer, before the neighbourhood.
    gain=_PER_CORE_BIN,  # 0 to 1, before the attenuation floor.
    waveform=("f4", WAVEFORM_SAMPLES),  # The newest 16 ms at 16 kHz, for estimators that ask for it.
)
