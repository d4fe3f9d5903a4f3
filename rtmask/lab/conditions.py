"""May & Gerkmann's mismatched conditions. Both signals are filtered, then the SNR is set again."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import signal

from rtmask.files.reading import find_audio, read_audio
from rtmask.lab.corpus import RATE, Signal, to_core_rate
from rtmask.lab.mixing import Mixture, energy, noise_gain

_BAND_PASS = signal.butter(2, (1000, 3500), "bandpass", fs=RATE, output="sos")


def _at_same_snr(mixture: Mixture, speech: Signal, noise: Signal) -> Mixture:
    lead = int((mixture.speech != 0).argmax())
    gain = noise_gain(speech[lead:], noise[lead:], mixture.snr_db)
    return dataclasses.replace(mixture, speech=speech, noise=gain * noise)


def band_passed(mixture: Mixture) -> Mixture:
    """Through a second-order Butterworth band-pass from 1 to 3.5 kHz."""
    speech, noise = signal.sosfilt(_BAND_PASS, [mixture.speech, mixture.noise]).astype(np.float32)
    return _at_same_snr(mixture, speech, noise)


def load_rooms(folder: str | os.PathLike[str]) -> list[Signal]:
    """The impulse responses in a folder or a file, at 16 kHz. Of a binaural one, the louder ear."""
    folder = Path(folder)
    if not folder.exists():
        raise ValueError(f"{folder} does not exist")
    responses = []
    for path in [folder] if folder.is_file() else find_audio(folder):
        audio, rate = read_audio(path)
        ear = max(audio.T, key=energy)
        if not 0 < energy(ear) < np.inf:
            raise ValueError(f"{path} is silent or holds samples that are not numbers: remove it")
        responses.append(to_core_rate(ear / np.float32(np.sqrt(energy(ear))), rate))
    if not responses:
        raise ValueError(f"{folder} holds no audio files")
    return responses


def in_room(mixture: Mixture, rooms: Sequence[Signal], rng: np.random.Generator) -> Mixture:
    """Speech and noise through one response, drawn at random. The reverberant speech counts as the target."""
    response = rooms[int(rng.integers(len(rooms)))]

    def heard(source: Signal) -> Signal:
        lead = int((source != 0).argmax())  # Silence before the start stays exact.
        return np.pad(signal.oaconvolve(source[lead:], response)[: len(source) - lead], (lead, 0))

    return _at_same_snr(mixture, heard(mixture.speech), heard(mixture.noise))
