"""The two filterbanks of the comparison: their units, ideal masks, AMS features and resynthesis."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from rtmask.features.ams import WINDOW_ENVELOPES
from rtmask.features.correlogram import energy_of
from rtmask.features.envelope import (
    DECIMATION,
    DECIMATOR_TAPS,
    SECTION_STATE_FLOATS,
    decimate_magnitudes,
    filter_sections,
)
from rtmask.features.gammatone import design_gammatones, erb_centres_hz, filter_gammatones, in_groups, spread
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import allocate, array_type, floats_at, skip
from rtmask.kernels.simd import LANES, at
from rtmask.lab.corpus import RATE, Signal
from rtmask.lab.features import modulation_features
from rtmask.lab.spectra import hann
from rtmask.mask import Mask, frame_times

Array = NDArray[np.float32]

MARGIN = (
    512  # Rows before and after a signal, for the stages that look back and for the filters to ring out in.
)
_SECTIONS = 3
_CHUNK_HOPS = 16
_RINGING = 1e-24  # A unit with less energy than this holds only what keeps the filters out of the denormals.
_ROWS, _FLAT = array_type("f4", 2), array_type("f4")


def _run_gammatones(design: Any, state: Any, rows: Any) -> None:
    filter_gammatones(floats_at(design), floats_at(state), floats_at(rows), len(rows))


def _run_butterworths(design: Any, state: Any, rows: Any) -> None:
    filter_sections(floats_at(design), _SECTIONS, floats_at(state), floats_at(rows), len(rows))


def _spread(signal: Any, rows: Any) -> None:
    spread(skip(signal, 0), floats_at(rows), len(signal))


def _sum_hops(rows: Any, hop: int, energies: Any) -> None:
    for i in range(len(energies)):
        energies[at(i * LANES)] = energy_of(skip(rows, i * hop * LANES), hop, 1)


def _decimate(rows: Any, first: int, envelopes: Any) -> None:
    start = skip(rows, (MARGIN - DECIMATOR_TAPS // 2) * LANES)  # Without the decimator's delay.
    decimate_magnitudes(start, skip(envelopes, first), len(envelopes), envelopes.shape[1])


def blank_rows(*shape: int) -> Array:
    """Zeros of the shape (*shape, 16)."""
    return allocate("f4", int(np.prod(shape)) * LANES).reshape(*shape, LANES)


def with_deltas(now: Array, before: Array | None = None) -> Array:
    """(frames, channels, values) with its change from the frame before and from the channel below.

    The first frame and the first channel copy their neighbour's change.
    """
    over_time = now - (np.roll(now, 1, axis=0) if before is None else before)
    over_channels = now - np.roll(now, 1, axis=1)
    if len(now) > 1:
        over_time[0] = over_time[1]
    over_channels[:, 0] = over_channels[:, 1]
    return np.concatenate([now, over_time, over_channels], axis=2)


@dataclass(frozen=True, eq=False)
class Grid:
    """A filterbank, cut into frames that overlap by half.

    Its `responses` have the shape (groups, MARGIN + samples + MARGIN, 16):
    channel c is lane c % 16 of group c // 16.
    """

    name: str
    centres_hz: NDArray[np.float64]
    hop_samples: int
    criteria_db: NDArray[np.float64]  # The local criterion of each channel.
    designs: Array
    run: Callable[..., None]

    @property
    def channels(self) -> int:
        return len(self.centres_hz)

    def frames_in(self, samples: int) -> int:
        return max(samples // self.hop_samples - 1, 0)

    def as_mask(self, probability: NDArray[Any], binary: NDArray[np.bool_]) -> Mask:
        hop = self.hop_samples
        times = frame_times((len(binary) + 1) * hop, RATE, 2 * hop, hop)
        return Mask(probability.astype(np.float32), binary, times, self.centres_hz.copy())

    def _filter(
        self, group: int, rows: Array, state: Array | None = None, signal: Signal | None = None
    ) -> None:
        """In place, after giving `signal` to every channel."""
        if signal is not None:
            python_entry(_spread, array_type("f4", readonly=True), _ROWS)(
                np.ascontiguousarray(signal, "f4"), rows
            )
        python_entry(self.run, _ROWS, _FLAT, _ROWS)(
            self.designs[group], _rest() if state is None else state, rows
        )

    def responses(self, signal: Signal) -> Array:
        responses = blank_rows(len(self.designs), len(signal) + 2 * MARGIN)
        for group, rows in enumerate(responses):
            self._filter(group, rows[MARGIN:], signal=signal)
        return responses

    def energies(self, signal: Signal) -> Array:
        """The energy in each unit, as (frames, channels). It needs little memory, however long the signal."""
        hop = self.hop_samples
        halves, rows = blank_rows(len(self.designs), len(signal) // hop), blank_rows(_CHUNK_HOPS * hop)
        for group, sums in enumerate(halves):
            state = _rest()
            for first in range(0, len(sums), _CHUNK_HOPS):
                self._filter(group, rows, state, signal[first * hop : (first + _CHUNK_HOPS) * hop])
                python_entry(_sum_hops, _ROWS, types.intp, _ROWS)(
                    rows, hop, sums[first : first + _CHUNK_HOPS]
                )
        energies = self.by_channel(halves[:, :-1] + halves[:, 1:])
        return np.where(energies > _RINGING, energies, 0)

    def by_channel(self, grouped: Array) -> Array:
        """(groups, count, 16) as (count, channels)."""
        return np.concatenate(list(grouped), axis=1)[:, : self.channels]

    def ideal(
        self, speech_energy: Array, noise_energy: Array, criterion_db: float | None = None
    ) -> NDArray[np.bool_]:
        criterion = 10 ** ((self.criteria_db if criterion_db is None else np.float64(criterion_db)) / 10)
        return speech_energy > criterion * noise_energy

    def ams(self, responses: Array) -> Array:
        """15 AMS features over the 32 ms that are centred on each unit, as (frames, channels, 15)."""
        samples, hop = responses.shape[1] - 2 * MARGIN, self.hop_samples // DECIMATION
        envelopes = np.empty((samples // DECIMATION, len(responses) * LANES), np.float32)
        for group, rows in enumerate(responses):
            python_entry(_decimate, _ROWS, types.intp, _ROWS)(rows, group * LANES, envelopes)
        start = hop - WINDOW_ENVELOPES // 2
        return modulation_features(envelopes[:, : self.channels], hop, start, self.frames_in(samples))

    def resynthesise(self, signal: Signal, mask: NDArray[Any]) -> Signal:
        """Filter each channel again, backwards for zero phase, weight it by the mask, and add the channels.

        `mask` is (frames, channels), hard or soft. Its first and last frames also cover the signal's ends.
        """
        hop, hops = self.hop_samples, -(-len(signal) // self.hop_samples)
        if mask.shape != (self.frames_in(len(signal)), self.channels) or not len(mask):
            raise ValueError(
                f"the mask must have the shape {self.frames_in(len(signal)), self.channels}, not {mask.shape}"
            )
        weights = np.pad(mask.astype(np.float32), ((1, hops - len(mask)), (0, 0)), "edge")
        rise, out = hann(2 * hop)[:hop].astype(np.float32), np.zeros((hops, hop), np.float32)
        for group, first in enumerate(range(0, self.channels, LANES)):
            rows = blank_rows(hops * hop + 4 * MARGIN)
            self._filter(group, rows, signal=signal)
            rows = rows[::-1].copy()
            self._filter(group, rows)
            own = weights[:, first : first + LANES, None]
            aligned = rows[::-1][: hops * hop, : own.shape[1]].reshape(hops, hop, -1)
            out += (aligned @ own[:-1])[..., 0] * (1 - rise) + (aligned @ own[1:])[..., 0] * rise
        return out.ravel()[: len(signal)] / self._overlap_gain

    @functools.cached_property
    def _overlap_gain(self) -> np.float32:
        """sum_c |H_c|^2 at 1 kHz."""
        tone = np.sqrt(2) * np.sin(2 * np.pi * 1000 / RATE * np.arange(RATE // 2), dtype=np.float32)
        return self.energies(tone)[-1].sum() / np.float32(2 * self.hop_samples)


def _rest() -> Array:
    """The state of either kind of filter at rest."""
    return allocate("f4", _SECTIONS * SECTION_STATE_FLOATS)


def kim_edges_hz(rate: int = RATE) -> NDArray[np.float64]:
    return 800 * ((1 + rate / 1600) ** (np.arange(1, 27) / 26) - 1)


@functools.cache
def grid_named(name: str) -> Grid:
    """ "gammatone": 64 channels, 20 ms frames. "kim": 25 mel-spaced Butterworth bands, 32 ms frames."""
    if name == "gammatone":
        centres_hz = erb_centres_hz()
        return Grid(name, centres_hz, 160, np.full(64, -5.0), design_gammatones(centres_hz), _run_gammatones)
    if name != "kim":
        raise ValueError(f"grid must be 'gammatone' or 'kim', not {name!r}")
    from scipy.signal import butter

    edges_hz = kim_edges_hz()
    bands = [butter(3, edges_hz[c : c + 2], "bandpass", fs=RATE, output="sos") for c in range(24)]
    bands.append(butter(6, edges_hz[24], "highpass", fs=RATE, output="sos"))
    criteria_db = np.where(edges_hz[1:] < 2200, -8.0, -16.0)
    designs = in_groups(np.reshape(bands, (25, -1)))
    return Grid(name, (edges_hz[:-1] + edges_hz[1:]) / 2, 256, criteria_db, designs, _run_butterworths)


def ideal_mask_on(grid: str, speech: Signal, noise: Signal, local_criterion_db: float | None = None) -> Mask:
    """The ideal binary mask of 16 kHz mono signals, by default at the grid's own local criterion."""
    bank = grid_named(grid)
    binary = bank.ideal(bank.energies(speech), bank.energies(noise), local_criterion_db)
    return bank.as_mask(binary, binary)
