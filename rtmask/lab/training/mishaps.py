"""What equipment, hands and lungs do to a call. Each takes and returns the speech and the noise."""

import io

import numpy as np
import scipy.ndimage
import scipy.signal
import soundfile

from rtmask.dsp.plan import frame_samples
from rtmask.lab.corpus import Signal

Parts = tuple[Signal, Signal]
_GATE_BLOCKS_PER_SECOND = 125


def block_levels_db(signal: Signal, rate: int) -> Signal:
    """The level of every 8 ms."""
    size = rate // _GATE_BLOCKS_PER_SECOND
    blocks = np.pad(signal, (0, -len(signal) % size)).reshape(-1, size)
    return 10 * np.log10(np.einsum("bn,bn->b", blocks, blocks) + np.float32(1e-20))


def gate(
    is_open: np.ndarray, rate: int, samples: int, early: int, hold: int, floor: float, fade: int = 3
) -> Signal:
    """A gain for each sample, open from `early` blocks before an open block to `hold` after it."""
    held = np.convolve(is_open, np.ones(early + hold + 1))[early:][: len(is_open)] > 0
    gains = floor ** (1 - scipy.ndimage.uniform_filter1d(held.astype(np.float32), fade))
    ramp = np.linspace(0, 1, rate // _GATE_BLOCKS_PER_SECOND, endpoint=False, dtype=np.float32)
    return (gains[:, None] + np.diff(gains, append=gains[-1])[:, None] * ramp).ravel()[:samples]


def noise_gate(speech: Signal, noise: Signal, rate: int, rng: np.random.Generator) -> Parts:
    """The noise is heard only while there is speech."""
    levels = block_levels_db(speech, rate)
    is_open, floor = levels > levels.max() - rng.uniform(15, 30), 10 ** rng.uniform(-4, -1)
    gain = gate(is_open, rate, len(speech), 1, int(rng.integers(10, 50)), floor)
    return speech * gain, noise * gain


def mute(speech: Signal, noise: Signal, rate: int, rng: np.random.Generator) -> Parts:
    """For up to 2 s, only a converter's last bit is left."""
    start, gain = rng.integers(len(speech)), np.ones(len(speech), np.float32)
    gain[start : start + min(int(rng.uniform(0.05, 2) * rate), len(speech) // 2)] = 0
    last_bit = np.float32((speech + noise).std() * 10 ** rng.uniform(-4, -2.5))
    return speech * gain, noise * gain + (1 - gain) * last_bit * rng.integers(-1, 2, len(gain)).astype(
        np.float32
    )


def late_start(speech: Signal, noise: Signal, rate: int, rng: np.random.Generator) -> Parts:
    """A device or a decoder opens with near silence, after which the noise must not pass for a word."""
    opens = rng.uniform(0.01, 0.15) * rate
    ramp = np.interp(
        np.arange(rate // 5), [opens, opens + rng.uniform(1, 0.04 * rate)], [rng.uniform(-5, -1), 0]
    )
    gain = np.r_[10**ramp, np.ones(len(speech))].astype(np.float32)[: len(speech)]
    return speech * gain, noise * gain


def knocks(speech: Signal, noise: Signal, rate: int, rng: np.random.Generator) -> Parts:
    """A few clicks and bumps near the microphone, which are as loud in a quiet room as in a noisy one."""
    seconds, noise = np.arange(rate // 5, dtype=np.float32) / rate, noise.copy()
    log_hz, loudness = np.log(np.fft.rfftfreq(len(seconds), 1 / rate) + 40), speech.std()
    for _ in range(1 + rng.poisson(0.6 * len(noise) / rate)):
        knots = rng.normal(0, 0.7, 14) - rng.uniform(-0.15, 0.6) * np.arange(14)
        colour = np.exp(np.interp(log_hz, np.linspace(np.log(40), np.log(24_000), 14), knots))
        knock = np.fft.irfft(colour * np.exp(2j * np.pi * rng.random(len(colour))), len(seconds))
        echo = 0.2 * rng.random() ** 2 * np.exp(-rng.uniform(20, 50) * seconds)
        knock *= (np.exp(-30 * 20 ** rng.random() * seconds) + echo) * np.minimum(seconds / 0.001, 1)
        knock *= loudness * 10 ** (rng.uniform(-30, 6) / 20) / knock[: rate // 50].std()
        start = rng.integers(len(noise) if rng.random() < 0.85 else min(len(noise), rate // 3))
        for _ in range(rng.integers(1, 4)):  # A button goes down and up.
            heard = noise[start : start + len(knock)]
            heard += rng.uniform(0.3, 1) * knock[: len(heard)]
            start += int(rng.uniform(0.03, 0.25) * rate)
    return speech, noise


def breaths(speech: Signal, noise: Signal, rate: int, rng: np.random.Generator) -> Parts:
    """The talker draws breath at the end of most pauses: a soft hiss through the mouth's resonances."""
    levels, noise, block = block_levels_db(speech, rate), noise.copy(), rate // _GATE_BLOCKS_PER_SECOND
    formants_hz = np.array([650, 1550, 2500, 3400, 4600])[:, None] * np.exp(rng.normal(0, 0.14, (5, 1)))
    widths_hz, peaks = rng.uniform(60, 350, (5, 1)), np.exp(rng.normal([-0.7, 0, -0.4, -0.9, -1.6], 0.6))
    for (pause,) in scipy.ndimage.find_objects(scipy.ndimage.label(levels < levels.max() - 40)[0]):
        stop = pause.stop * block - int(rng.uniform(0.02, 0.2) * rate)
        length = min(stop - pause.start * block, int(rng.uniform(0.2, 0.7) * rate)) // block * block
        if length > rate // 8 and rng.random() < 0.75:
            colour = peaks @ (1 / (1 + ((np.fft.rfftfreq(length, 1 / rate) - formants_hz) / widths_hz) ** 2))
            breath = np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) * colour, length)
            breath *= np.sin(np.pi * (np.arange(length) / length) ** rng.uniform(0.6, 1.8)) ** rng.uniform(
                1, 2
            )
            noise[stop - length : stop] += breath * (
                speech.std() * 10 ** (rng.uniform(-34, -14) / 20) / breath.std()
            )
    return speech, noise


def codec(speech: Signal, noise: Signal, rate: int, rng: np.random.Generator) -> Parts:
    """The mixture through Opus or MP3. Each bin of the result is shared out as it was before."""
    noisy, file = speech + noise, io.BytesIO()
    scale = np.float32(0.5 / (np.abs(noisy).max() + 1e-20))
    container, kind, squeeze = [("OGG", "OPUS", (0.92, 0.99)), ("MP3", "MPEG_LAYER_III", (0.7, 0.95))][
        rng.integers(2)
    ]
    soundfile.write(
        file, scale * noisy, rate, kind, format=container, compression_level=rng.uniform(*squeeze)
    )
    file.seek(0)
    coded = np.resize(soundfile.read(file, dtype="float32")[0], len(noisy)) / scale
    of_speech, of_noise, of_coded = scipy.signal.stft([speech, noise, coded], nperseg=frame_samples(rate))[2]
    speech_power = np.abs(of_speech) ** 2
    share = np.sqrt(speech_power / (speech_power + np.abs(of_noise) ** 2 + np.float32(1e-30)))
    speech = scipy.signal.istft(share * of_coded)[1][: len(coded)]
    return speech, (coded - speech).astype(np.float32)
