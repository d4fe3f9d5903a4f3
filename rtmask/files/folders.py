"""Masking a folder of recordings into another, on several threads."""

import collections
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from pathlib import Path

from rtmask.atomic import remove_leftovers
from rtmask.engine import choose_model
from rtmask.files import ledger
from rtmask.files.finding import Survey, survey
from rtmask.files.processing import Tracks, identity, output_name, process
from rtmask.files.source import NoSound
from rtmask.options import Options
from rtmask.progress import Progress, no_progress


@dataclass
class Outcome:
    """What became of each file."""

    masked: list[Path] = field(default_factory=list)
    done_before: list[Path] = field(default_factory=list)  # By a run with the same options.
    skipped: dict[Path, str] = field(default_factory=dict)  # Why, in words that follow "skipped as".
    failed: dict[Path, str] = field(default_factory=dict)


def process_folder(
    source: Path,
    target: Path,
    options: Options,
    *,
    suffix: str | None = None,
    tracks: Tracks = None,
    force: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
    report: Callable[[str], None] = lambda problem: None,
) -> Outcome:
    """Mask each recording in and below `source` to the same place below `target`.

    A file that fails goes to `report` and does not stop the rest. `suffix` replaces the inputs' own.
    """
    model = choose_model(options)  # Read, or refused, once for all files.
    options, recipe = replace(options, model=model), ledger.recipe_of(options, model, tracks)
    found = _inputs(source, target)
    outputs = {
        path: target.joinpath(*path.parts[len(source.parts) : -1], output_name(path, suffix))
        for path in found.recordings
    }
    ledgers = {folder: ledger.Ledger(folder) for folder in {output.parent for output in outputs.values()}}
    outcome = Outcome(skipped={path: why for path, why in found.skipped.items() if path.name != ledger.NAME})
    lock, stopping = threading.Lock(), threading.Event()

    def fail(path: Path, problem: str) -> None:
        with lock:
            outcome.failed[path] = problem
            report(problem)

    def settle(path: Path) -> None:
        """For an input whose output exists."""
        output = outputs[path]
        made_by = ledgers[output.parent].recipe_for(output)
        if output.stat().st_mtime < path.stat().st_mtime <= time.time():  # A recorder's clock may be ahead.
            fail(path, f"{output} is older than its input: remove it, or add --force")
        elif made_by == recipe:
            outcome.done_before.append(path)
        elif made_by:
            fail(path, f"{output} was made with other options or another model: remove it, or add --force")
        elif not output.stat().st_size:  # As a power cut leaves a new file.
            fail(path, f"{output} is empty: remove it, or add --force")
        else:
            outcome.skipped[path] = "having outputs of unknown make (--force replaces them)"

    for path, problem in found.unreadable.items():
        fail(path, problem)
    pending = _pending(outputs, None if force else settle, fail)
    done_files, total_files = 0.0, len(pending)

    def mask(path: Path) -> None:
        counted = 0.0

        def advance(stage: str, done: float, total: float) -> None:
            nonlocal counted, done_files
            if stopping.is_set():
                raise CancelledError
            part = min(done / total, 1) if total else 0
            with lock:
                done_files, counted = done_files + part - counted, part
                progress("Masking files", round(done_files, 6), total_files)

        try:
            process(path, outputs[path], options, tracks=tracks, force=force, progress=advance)
            ledgers[outputs[path].parent].add(outputs[path], recipe)
            outcome.masked.append(path)
        except NoSound:
            outcome.skipped[path] = "having no sound"
        except (ValueError, OSError) as error:
            fail(path, str(error))
        advance("", 1, 1)

    folders = collections.defaultdict(list)
    for path in pending:
        folders[outputs[path].parent].append(path)
    for folder, paths in folders.items():
        try:
            _make_folder(folder, paths[0].parent, target)
            ledgers[folder].tidy()
        except OSError as error:
            for path in paths:
                fail(path, f"cannot write {outputs[path]}: {error.filename}: {error.strerror}")
            total_files -= len(paths)

    queue = iter([path for path in pending if path not in outcome.failed])  # Shared by the threads.

    def work() -> None:
        """A task for each file would wake the main thread as often, which slows short files down."""
        for path in queue:
            mask(path)

    threads = min(jobs or _cores(), total_files) or 1
    pool = ThreadPoolExecutor(threads)
    try:
        for worker in as_completed([pool.submit(work) for _ in range(threads)]):
            worker.result()
    finally:  # After Ctrl-C, the running threads stop at their next block and remove what they have written.
        stopping.set()
        pool.shutdown()
    for folder, paths in folders.items():
        remove_leftovers(folder, (outputs[path].name for path in paths if path not in outcome.failed))
    return outcome


def _inputs(source: Path, target: Path) -> Survey:
    if target.exists() and not target.is_dir():
        raise ValueError(f"{target} is a file: a folder's output must be a folder")
    if target.exists() and target.samefile(source):
        raise ValueError(f"{target} is the input itself: choose another folder for the output")
    found = survey(source, target)
    if not (found.recordings or found.unreadable):
        raise ValueError(f"{source} holds no audio files")
    return found


def _pending(
    outputs: dict[Path, Path], settle: Callable[[Path], None] | None, fail: Callable[[Path, str], None]
) -> list[Path]:
    """The inputs that are to be masked, the largest first so that the threads end together.

    Those whose outputs exist go to `settle`, or without it are masked again.
    """
    inputs = {path: identity(path) for path in outputs}
    input_files, claims = set(inputs.values()), collections.Counter(outputs.values())
    pending = []
    for path, output in outputs.items():
        existing = identity(output)
        if inputs[path] is None:
            fail(path, f"cannot read {path}: it is a broken link, or not a file")
        elif claims[output] > 1:
            fail(path, f"{path} and another input would both become {output}: rename one")
        elif existing and existing in input_files:
            fail(path, f"{output} is one of the inputs: choose another folder for the output")
        elif settle and existing:
            settle(path)
        else:
            pending.append(path)
    return sorted(pending, key=lambda path: -path.stat().st_size)


def _make_folder(folder: Path, original: Path, target: Path) -> None:
    """No more open than its `original`, which may be all that keeps the recordings private."""
    if not folder.is_dir():
        if folder != target:
            _make_folder(folder.parent, original.parent, target)
        folder.mkdir(original.stat().st_mode & 0o777 | 0o700, parents=True, exist_ok=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
