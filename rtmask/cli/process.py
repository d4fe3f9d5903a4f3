"""rtmask process: file to file, folder to folder, or on a pipe."""

import collections
import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rtmask.atomic import remove_leftovers
from rtmask.cli.display import showing_progress
from rtmask.cli.masking import with_masking_options
from rtmask.files.formats import AUDIO_SUFFIXES, FORMATS
from rtmask.options import Options, checked_channels, checked_rate
from rtmask.progress import Progress

if TYPE_CHECKING:
    from rtmask.files.processing import Tracks

_RAW_ENCODINGS = {
    "s16": "PCM_16",
    "s24": "PCM_24",
    "s32": "PCM_32",
    "f32": "FLOAT",
    "u8": "PCM_U8",
    "mulaw": "ULAW",
    "alaw": "ALAW",
}
_BAR_AFTER_SECONDS = 0.5
_NAMED_FILES = 20  # For each reason to skip. The rest are counted by suffix.


@with_masking_options
def command(
    source: Annotated[str, typer.Argument(metavar="IN", help="A file, a folder, or - for WAV on a pipe.")],
    target: Annotated[str, typer.Argument(metavar="OUT", help="The same. A file's suffix sets its format.")],
    track: Annotated[
        str | None,
        typer.Option(
            metavar="N|all",
            help="Sound tracks to mask in place of the default one, such as 2 or 1,3. The rest are copied.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace outputs that exist.")] = False,
    suffix: Annotated[
        str | None,
        typer.Option(
            "--format", metavar="SUFFIX", help="For a folder, such as flac; for a pipe, wav or raw."
        ),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Files at once. Default: all cores.")
    ] = None,
    rate: Annotated[int | None, typer.Option(metavar="HZ", help="IN is raw PCM at this rate.")] = None,
    channels: Annotated[int | None, typer.Option(metavar="N", help="Channels of raw PCM.")] = None,
    encoding: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help=f"Of raw PCM, little-endian: {', '.join(_RAW_ENCODINGS)}. Default: s16."
        ),
    ] = None,
    *,
    options: Options,
) -> None:
    """Mask a file, a folder or a pipe.

    The output is the input with less noise: pictures, other tracks, chapters and tags are kept.
    It appears whole or not at all.
    """
    suffix = suffix and f".{suffix.lower().lstrip('.')}"
    if suffix and suffix not in FORMATS:
        raise ValueError(
            f"--format must be one of {' '.join(name[1:] for name in FORMATS)}, not {suffix[1:]!r}"
        )
    raw, tracks = _raw_layout(source, rate, channels, encoding), _tracks(track)
    # A kill then unwinds as Ctrl-C does, which removes the unfinished output. nohup's choice stands.
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    if source != "-" and Path(source).is_dir():
        if target == "-":
            raise ValueError(f"{source} is a folder, which cannot go to a pipe: name a folder for the output")
        _mask_folder(Path(source), Path(target), options, tracks, suffix, force, jobs)
    else:
        _mask_one(None if source == "-" else Path(source), target, options, tracks, suffix, force, raw)


def _tracks(text: str | None) -> "Tracks":
    if text is None:
        return None
    if text.lower() == "all":
        return "all"
    if not all(word.strip().isdecimal() and int(word) for word in text.split(",")):
        raise ValueError(f"--track must be all, or numbers from 1 such as 2 or 1,3, not {text!r}")
    return sorted({int(word) for word in text.split(",")})


def _raw_layout(
    source: str, rate: int | None, channels: int | None, encoding: str | None
) -> tuple[int, int, str] | None:
    if rate is None and channels is None and encoding is None:
        return None
    if Path(source).suffix.lower() in AUDIO_SUFFIXES or (source != "-" and Path(source).is_dir()):
        raise ValueError(
            f"--rate, --channels and --encoding describe raw PCM, which {source} is not: leave them out"
        )
    if rate is None or channels is None:
        raise ValueError("raw PCM needs both --rate and --channels")
    if (name := (encoding or "s16").removesuffix("le")) not in _RAW_ENCODINGS:
        raise ValueError(f"--encoding must be one of {', '.join(_RAW_ENCODINGS)}, not {encoding!r}")
    return checked_rate(rate), checked_channels(channels), _RAW_ENCODINGS[name]


def _mask_one(
    source: Path | None,
    name: str,
    options: Options,
    tracks: "Tracks",
    suffix: str | None,
    force: bool,
    raw: tuple[int, int, str] | None,
) -> None:
    from rtmask.files.processing import output_name, process
    from rtmask.files.source import AudioInfo

    target = None if name == "-" else Path(name)
    if target is None:
        if suffix not in (None, ".wav", ".raw", ".pcm"):
            raise ValueError("a pipe carries WAV or raw PCM: use --format wav or raw, or name a file")
    elif source and (target.is_dir() or name.endswith(("/", os.sep))):
        target.mkdir(parents=True, exist_ok=True)
        target = target / output_name(source, suffix)
    elif suffix and suffix != target.suffix.lower():
        raise ValueError(f"a file's suffix sets its format: end {name} in {suffix}, or leave out --format")
    # The reader of a pipe may stop when it has enough.
    with contextlib.suppress(BrokenPipeError), _late_progress(bool(source and target)) as progress:
        process(
            source,
            target,
            options,
            tracks=tracks,
            force=force,
            raw_input=AudioInfo(*raw) if raw else None,
            raw_output=suffix != ".wav" if suffix else bool(raw),
            progress=progress,
        )
    if target:
        remove_leftovers(target.parent, [target.name])


@contextlib.contextmanager
def _late_progress(wanted: bool) -> Iterator[Progress]:
    """A bar in a terminal, once the file proves long: a short one is done before a bar could be drawn."""
    wanted, shown, due = wanted and sys.stderr.isatty(), None, None
    with contextlib.ExitStack() as stack:

        def progress(stage: str, done: float, total: float) -> None:
            nonlocal shown, due
            due = due or time.monotonic() + _BAR_AFTER_SECONDS
            if wanted and total and time.monotonic() > due:
                shown = shown or stack.enter_context(showing_progress())
                shown(stage, done, total)

        yield progress


def _mask_folder(
    source: Path,
    target: Path,
    options: Options,
    tracks: "Tracks",
    suffix: str | None,
    force: bool,
    jobs: int | None,
) -> None:
    from rtmask.files.folders import process_folder

    def report(problem: str) -> None:
        print(f"rtmask: {problem}", file=sys.stderr)

    with showing_progress() as progress:
        outcome = process_folder(
            source,
            target,
            options,
            suffix=suffix,
            tracks=tracks,
            force=force,
            jobs=jobs,
            progress=progress,
            report=report,
        )
    for why in dict.fromkeys(outcome.skipped.values()):
        paths = sorted(path for path, reason in outcome.skipped.items() if reason == why)
        print(f"Skipped as {why}: {_listed(paths)}", file=sys.stderr)
    counts = {
        "skipped as already done (--force does them again)": len(outcome.done_before),
        "failed": len(outcome.failed),
        "skipped as listed above": len(outcome.skipped),
    }
    summary = "".join(f", {count} {what}" for what, count in counts.items() if count)
    print(f"{target}: {len(outcome.masked)} masked{summary}", file=sys.stderr)
    if outcome.failed:
        raise typer.Exit(1)


def _listed(paths: list[Path]) -> str:
    rest = collections.Counter(path.suffix.lower() or "with no suffix" for path in paths[_NAMED_FILES:])
    more = [f"{count} more {suffix}" for suffix, count in rest.most_common()]
    return ", ".join([*map(str, paths[:_NAMED_FILES]), *more])
