"""What an evaluation scores: mixtures that it makes, or ready recordings with other systems' outputs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy import signal

from rtmask.files.reading import find_audio, read_audio
from rtmask.lab.conditions import band_passed, in_room, load_rooms
from rtmask.lab.corpus import RATE, Signal, load_folder, to_core_rate
from rtmask.lab.mixing import energy, mixtures
from rtmask.progress import Progress
from rtmask.stream import strongest_channel

PAIR_SNR_STEP_DB = 5
_PAIR_SLACK_SAMPLES = 2  # Resampling may round two lengths differently.
_OUTPUT_SLACK_SAMPLES = RATE // 4  # Other systems add a delay, or cut or pad their last block.


@dataclass(frozen=True, eq=False)
class Case:
    """One noisy file, at 16 kHz."""

    file: str  # Its path below its folder. No two cases have the same, even without their suffixes.
    sentence: str
    noise_name: str
    noisy: Signal
    clean: Signal | None = None
    snr_db: float | None = None
    outputs: dict[str, Signal] = field(default_factory=dict)  # Other systems', aligned with `noisy`.


def mixed_cases(
    speech: Path,
    noise: Path,
    snrs_db: Sequence[float],
    sentences: int,
    band_pass: bool,
    rooms: Path | None,
    seed: int,
    progress: Progress,
) -> tuple[Iterator[Case], int]:
    """The cases, which are made as they are drawn, and their number."""
    responses, rng = load_rooms(rooms) if rooms else [], np.random.default_rng(seed)
    talkers, noises = load_folder(speech, progress), load_folder(noise, progress)
    each = min(sentences or len(talkers), len(talkers))
    count = len(noises) * len(snrs_db) * each

    def cases() -> Iterator[Case]:
        for number, one in enumerate(mixtures(talkers, noises, snrs_db, sentences=each, seed=seed), 1):
            one = in_room(one, responses, rng) if responses else one
            one = band_passed(one) if band_pass else one
            stem = f"{number:0{len(str(count))}}_{one.speech_name.rpartition('/')[2]}_{one.snr_db:+g}dB"
            file = f"{one.noise_name}/{stem}.wav"
            yield Case(file, one.speech_name, one.noise_name, one.noisy, one.speech, one.snr_db)

    return cases(), count


def _by_name(source: Path) -> dict[str, Path]:
    """A folder's audio files, or a single file. A name is the path below the folder, without the suffix."""
    if source.is_file():
        return {source.stem: source}
    if not source.is_dir():
        raise ValueError(f"{source} does not exist")
    paths: dict[str, Path] = {}
    for path in find_audio(source):
        if paths.setdefault(name := path.relative_to(source).with_suffix("").as_posix(), path) != path:
            raise ValueError(f"{source} holds several files named {name}: keep one")
    if not paths:
        raise ValueError(f"{source} holds no audio files")
    return paths


def _partners(source: Path, recordings: Mapping[str, Path], noisy: Path) -> dict[str, Path]:
    """The file in `source` for each recording. Two single files belong together whatever their names."""
    paths = _by_name(source)
    if len(paths) == len(recordings) == 1:
        return dict(zip(recordings, paths.values(), strict=True))
    if missing := [name for name in recordings if name not in paths]:
        raise ValueError(f"{missing[0]} is in {noisy} but not in {source}: a pair needs the same name")
    return paths


def _read_together(paths: Sequence[Path]) -> list[Signal]:
    """The first file's strongest channel, and the same one of each file that has as many."""
    signals, strongest = [], dict[int, int]()
    for path in paths:
        audio, rate = read_audio(path)
        if not np.isfinite(audio).all():
            raise ValueError(f"{path} holds samples that are not numbers")
        channel = strongest.setdefault(audio.shape[1], strongest_channel(audio))
        signals.append(to_core_rate(np.ascontiguousarray(audio[:, channel]), rate))
    return signals


def _ready_case(name: str, file: str, noisy: Path, clean: Path | None, outputs: Mapping[str, Path]) -> Case:
    inputs = [clean, noisy] if clean else [noisy]
    signals = _read_together([*inputs, *outputs.values()])
    # A silent output is scored: leaving it out would flatter its system.
    for path, samples in zip(inputs, signals, strict=False):
        if not samples.any():
            raise ValueError(f"{path} is silent: remove it")
    speech, heard, others = signals[0], signals[len(inputs) - 1], signals[len(inputs) :]
    for path, output in zip(outputs.values(), others, strict=True):
        if abs(len(output) - len(heard)) > _OUTPUT_SLACK_SAMPLES:
            lengths = f"{len(output) / RATE:.3f} s and {noisy} {len(heard) / RATE:.3f} s"
            raise ValueError(f"{path} lasts {lengths}: an output must be within 0.25 s of its input")
    noise_name, by_system = name.rpartition("/")[0] or "all", dict(zip(outputs, others, strict=True))
    if not clean:
        return Case(file, name, noise_name, heard, outputs=by_system)
    if abs(len(speech) - len(heard)) > _PAIR_SLACK_SAMPLES:
        lengths = f"{len(speech) / RATE:.3f} s clean and {len(heard) / RATE:.3f} s noisy"
        raise ValueError(f"{name} lasts {lengths}: a pair must match sample for sample")
    speech, heard = speech[: len(heard)], heard[: len(speech)]
    snr_db = 10 * math.log10(energy(speech) / max(energy(heard - speech), 1e-10 * energy(speech)))
    nearest_db = PAIR_SNR_STEP_DB * round(snr_db / PAIR_SNR_STEP_DB)
    return Case(file, name, noise_name, heard, speech, nearest_db, by_system)


def _align(cases: Sequence[Case], system: str) -> int:
    """Take one delay out of all a system's outputs: that at which they are most like its inputs."""
    reach = _OUTPUT_SLACK_SAMPLES

    def shifted(case: Case, first: int, extra: int = 0) -> Signal:
        return np.pad(case.outputs[system], (reach, 3 * reach))[reach + first :][: len(case.noisy) + extra]

    likeness = np.zeros(2 * reach + 1)
    for case in cases:
        if scale := math.sqrt(energy(case.noisy) * energy(case.outputs[system])):
            likeness += signal.correlate(shifted(case, -reach, 2 * reach), case.noisy, "valid", "fft") / scale
    delay = int(np.abs(likeness).argmax()) - reach if likeness.any() else 0
    for case in cases:
        case.outputs[system] = shifted(case, delay)
    return delay


def ready_cases(
    noisy: Path, clean: Path | None, enhanced: Mapping[str, Path], progress: Progress
) -> tuple[list[Case], dict[str, int]]:
    """Files of the same name in each folder. Also returns each enhanced folder's delay, in samples."""
    recordings = _by_name(noisy)
    references = _partners(clean, recordings, noisy) if clean else {}
    outputs = {system: _partners(folder, recordings, noisy) for system, folder in enhanced.items()}
    cases = []
    for name, path in recordings.items():
        own = {system: paths[name] for system, paths in outputs.items()}
        cases.append(_ready_case(name, name + path.suffix, path, references.get(name), own))
        progress(f"Reading {noisy}", len(cases), len(recordings))
    return cases, {system: _align(cases, system) for system in enhanced}
