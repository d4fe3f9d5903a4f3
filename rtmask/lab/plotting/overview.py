"""What a plot shows of a recording. It is read block by block, and thinned to the width of a picture."""

import contextlib
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.dsp.frame import CORE_BINS
from rtmask.engine import Engine
from rtmask.files.reading import open_audio
from rtmask.files.source import Source
from rtmask.lab.ideal import ideal_mask
from rtmask.lab.scores import MaskScore, score_mask
from rtmask.lab.spectra import power_spectra
from rtmask.mask import mask_rows
from rtmask.options import Options
from rtmask.progress import Progress, no_progress
from rtmask.stream import Stream, aligned, as_floats

MAX_COLUMNS = 2000
_CHUNK_VALUES = 2**18

Rows = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Overview:
    """`layers` are (columns, bins or bands). A column is the mean of one frame or more.

    "noisy" and "result" hold power, 1 for a full-scale sine. The others are "probability" and "mask", and
    with the clean speech "ideal" and "hits".
    """

    layers: dict[str, Rows]
    time_edges_s: NDArray[np.float64]
    bin_spacing_hz: float
    estimator: str
    threshold: float
    score: MaskScore | None


class _Columns:
    """Sums of `stride` frames each. The stride doubles whenever there are too many columns."""

    def __init__(self) -> None:
        self.sums: Any = None
        self.stride, self.frames = 1, 0

    def add(self, rows: NDArray[Any]) -> None:
        if self.sums is None:
            self.sums = np.zeros((MAX_COLUMNS, rows.shape[1]))
        while self.frames + len(rows) > MAX_COLUMNS * self.stride:
            self.sums = np.pad(self.sums[::2] + self.sums[1::2], ((0, MAX_COLUMNS // 2), (0, 0)))
            self.stride *= 2
        columns, starts = np.unique((self.frames + np.arange(len(rows))) // self.stride, return_index=True)
        self.sums[columns] += np.add.reduceat(rows, starts, dtype=float)
        self.frames += len(rows)

    def edges(self) -> NDArray[np.int64]:
        return np.append(np.arange(0, self.frames, self.stride), self.frames)

    def means(self) -> Rows:
        counts = np.diff(self.edges())
        return (self.sums[: len(counts)] / counts[:, None]).astype(np.float32)


def _recut(blocks: Iterable[Rows], size: int, overlap: int = 0) -> Iterator[Rows]:
    """The rows in pieces of `size` + `overlap` that start `size` apart, then the rest."""
    held: list[Rows] = []
    for block in blocks:
        held.append(block)
        while sum(map(len, held)) >= size + overlap:
            joined = np.concatenate(held) if len(held) > 1 else held[0]
            yield joined[: size + overlap]
            held = [joined[size:]]
    if held:
        yield np.concatenate(held)


def _samples(source: Source) -> Iterator[Rows]:
    """As for the engine, what is not a number counts as zero."""
    return (np.nan_to_num(as_floats(block), posinf=0, neginf=0) for block in source.blocks())


def _shared(blocks: Iterator[Rows], count: int) -> list[Iterator[Rows]]:
    """Like itertools.tee, which frees its items only in batches of dozens."""
    queues: list[deque[Rows]] = [deque() for _ in range(count)]

    def reader(own: deque[Rows]) -> Iterator[Rows]:
        while True:
            if not own:
                if (block := next(blocks, None)) is None:
                    return
                for queue in queues:
                    queue.append(block)
            yield own.popleft()

    return [reader(queue) for queue in queues]


def _power(chunk: Rows, rate: int, step: int) -> Rows:
    return (
        np.mean([power_spectra(channel, rate)[:, : CORE_BINS + 1] for channel in chunk.T], 0)
        / (step / 2) ** 2
    )


def survey(
    path: Path,
    options: Options,
    clean: Path | None = None,
    start_s: float = 0,
    duration_s: float = math.inf,
    progress: Progress = no_progress,
) -> Overview:
    """Mask a file from its beginning, and keep the frames from `start_s` on, for `duration_s`."""
    columns: dict[str, _Columns] = defaultdict(_Columns)
    score, mismatch = MaskScore(), f"{clean} must have the rate, channels and length of {path}"
    with open_audio(path) as source, open_audio(clean) if clean else contextlib.nullcontext() as reference:
        rate, engine = source.rate, Engine(source.rate, source.channels, options)
        if reference and (reference.rate, reference.channels) != (rate, source.channels):
            raise ValueError(mismatch)
        stream, step = Stream(rate, source.channels, **vars(options)), engine.frame_samples // 2
        frames = _CHUNK_VALUES // (step * source.channels)
        first, last = round(start_s * rate / step), (start_s + duration_s) * rate / step
        for_spectra, for_sound, for_mask = _shared(_samples(source), 3)
        results = _recut(aligned(stream.process, stream.delay, for_sound), frames * step, step)
        probabilities = _recut(mask_rows(engine, for_mask), frames)
        references = _recut(_samples(reference) if reference else (), frames * step, step)
        seconds = min(source.frames / rate if source.frames else source.seconds or 0, start_s + duration_s)

        for index, noisy in enumerate(_recut(for_spectra, frames * step, step)):
            done = index * frames
            if done >= last or len(noisy) < 2 * step:
                break
            probability = next(probabilities)
            mask = probability > np.float32(engine.threshold)
            layers = {"probability": probability, "mask": mask}
            layers |= {"noisy": _power(noisy, rate, step), "result": _power(next(results), rate, step)}
            kept = slice(max(first - done, 0), math.ceil(min(last - done, frames)))
            if reference:
                if len(speech := next(references, noisy[:0])) != len(noisy):
                    raise ValueError(mismatch)
                ideal = ideal_mask(speech, noisy - speech, rate).binary
                layers |= {"ideal": ideal, "hits": ideal & mask}
                score += score_mask(mask[kept], ideal[kept])
            if len(mask[kept]):
                for name, rows in layers.items():
                    columns[name].add(rows[kept])
            progress("Masking (s)", min((done + frames) * step / rate, seconds), seconds)
    if not columns:
        raise ValueError(f"{path} has no whole 32 ms frame from {start_s:g} s on")
    return Overview(
        {name: layer.means() for name, layer in columns.items()},
        (first + columns["mask"].edges() + 0.5) * step / rate,
        rate / (2 * step),
        engine.model.estimator.name,
        engine.threshold,
        score if clean else None,
    )
