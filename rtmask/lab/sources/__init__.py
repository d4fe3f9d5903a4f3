"""Building a corpus from the public sources in sources.tsv."""

import csv
import io
import itertools
import logging
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from rtmask.files.reading import find_audio, read_audio
from rtmask.lab.corpus import RATE, WHOLE_BAND_RATE, Signal, mono
from rtmask.lab.sources.fetching import debian_files, git_files
from rtmask.lab.sources.screening import clean_speech, is_whole_band, levelled
from rtmask.progress import Progress, no_progress

SOURCES = Path(__file__).with_name("sources.tsv")
# Clips are joined, and speech is cut, to this length. Training draws short ones more often for their length.
JOINED_SECONDS = {"speech": 90, "voices": 8, "noise": 720, "rooms": 0}
LONGEST_CLIP_SECONDS = {"speech": 300, "voices": 60, "noise": 90, "rooms": 2}

Clip = tuple[str, Signal, int]  # A path, its samples and their rate.
_log = logging.getLogger("rtmask")


@dataclass(frozen=True)
class Collection:
    """A row of the table. `files` and `held_out` are regular expressions for paths."""

    name: str
    kind: str
    route: str
    origin: str
    version: str
    files: str
    held_out: str
    most_files: str
    licence: str
    credit: str


def collections(table: Path = SOURCES) -> list[Collection]:
    with table.open(encoding="utf-8") as file:
        return [Collection(**row) for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)]


def build_corpus(
    out: Path,
    downloads: Path | None = None,
    speech: Path | None = None,
    *,
    table: Path = SOURCES,
    progress: Progress = no_progress,
) -> None:
    """Fetch, screen and write every collection that `out`/CREDITS.tsv does not list yet.

    `downloads` keeps the clones and packages, and may hold them already. `speech` is a folder of more speech.
    """
    if speech is not None and not (speech.is_dir() and find_audio(speech)):
        raise ValueError(f"{speech} is not a folder of audio files")
    credits = out / "CREDITS.tsv"
    if not credits.exists() and out.exists() and any(out.iterdir()):
        raise ValueError(f"{out} holds other files: name a new folder")
    out.mkdir(parents=True, exist_ok=True)
    credits.touch()
    built = {line.split("\t")[0] for line in credits.read_text(encoding="utf-8").splitlines()}
    own = [Collection("own", "speech", "folder", str(speech), "", "", "", "", "", "")] if speech else []
    wanted = [row for row in collections(table) + own if row.name not in built]
    for done, row in enumerate(wanted):
        progress("Building the corpus", done, len(wanted))
        with tempfile.TemporaryDirectory(dir=out, prefix=".") as scratch:
            seconds = _write(row, _clips(row, downloads or Path(scratch)), out)
        with credits.open("a", encoding="utf-8") as file:
            print(row.name, f"{seconds:.0f} s", row.origin, row.licence, row.credit, sep="\t", file=file)
        _log.info("%s: kept %.1f minutes.", row.name, seconds / 60)


def _clips(row: Collection, downloads: Path) -> Iterator[Clip]:
    if row.route == "folder":
        for path in find_audio(Path(row.origin)):
            audio, rate = read_audio(path)
            yield path.name, mono(audio), rate
        return
    fetch = {"git": git_files, "debian": debian_files}[row.route]
    for name, content in fetch(
        row.origin, row.version, re.compile(row.files), int(row.most_files or 0), downloads
    ):
        try:
            with soundfile.SoundFile(io.BytesIO(content)) as file:
                audio = file.read(LONGEST_CLIP_SECONDS[row.kind] * file.samplerate, "float32", always_2d=True)
                yield name, mono(audio), file.samplerate
        except soundfile.LibsndfileError:
            _log.warning("%s: left out %s, which soundfile cannot read.", row.name, name)


def _screened(kind: str, samples: Signal, rate: int) -> tuple[Signal | None, int]:
    """Speech keeps the whole band only if it fills much of it."""
    if len(samples) < rate // 20 or not samples.any():
        return None, rate
    whole = rate > 2 * RATE and (kind != "speech" or is_whole_band(samples, rate))
    kept_rate = WHOLE_BAND_RATE if whole else RATE
    samples = soxr.resample(samples, rate, kept_rate)
    kept = clean_speech(samples, kept_rate) if kind == "speech" else samples
    return None if kept is None else levelled(kept), kept_rate


def _write(row: Collection, clips: Iterable[Clip], out: Path) -> float:
    """Returns the seconds kept. Held-out noises and voices stay single clips, under their own names."""
    folders = {
        False: out / ("speech" if row.kind == "voices" else row.kind) / "train" / row.name,
        True: out / row.kind / "valid" / row.name,
    }
    for folder in folders.values():  # What an interrupted run left.
        shutil.rmtree(folder, ignore_errors=True)
    waiting: dict[tuple[bool, int], list[Signal]] = {}
    numbers, seconds = itertools.count(), 0.0

    def flush(held_out: bool, rate: int, label: str = "") -> None:
        folders[held_out].mkdir(parents=True, exist_ok=True)
        joined = np.concatenate(waiting.pop((held_out, rate)))
        pieces = len(joined) // (JOINED_SECONDS["speech"] * rate) if row.kind == "speech" else 1
        for piece in np.array_split(joined, max(pieces, 1)):
            soundfile.write(folders[held_out] / f"{next(numbers):04}{label}.wav", piece, rate, "PCM_16")

    for name, samples, rate in clips:
        kept, rate = _screened(row.kind, samples, rate)
        if kept is None:
            continue
        held_out, seconds = bool(row.held_out and re.search(row.held_out, name)), seconds + len(kept) / rate
        joined = waiting.setdefault((held_out, rate), [])
        joined.append(np.pad(kept, (0, rate // 5)) if row.kind == "voices" else kept)
        if held_out and row.kind != "speech":
            flush(held_out, rate, "-" + re.sub(r"\W+", "-", Path(name).stem))
        elif sum(map(len, joined)) >= (10 if held_out else JOINED_SECONDS[row.kind]) * rate:
            flush(held_out, rate)
    for held_out, rate in list(waiting):
        flush(held_out, rate)
    return seconds
