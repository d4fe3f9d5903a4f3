"""Pictures of a recording, its mask and the result."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from rtmask.atomic import replacing
from rtmask.dsp.bands import mel_edges_hz
from rtmask.lab.plotting.overview import Overview

RANGE_DB = 70
_TICKS_HZ = (250, 1000, 2000, 4000, 7000)
_COLOURS = {"hit": "#c4c4c4", "miss": "#0072b2", "false alarm": "#d55e00"}


def check_picture_path(path: Path) -> None:
    """Refuse a name that `save_figure` would fail on, before the work is done."""
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"{path} is not the name of a picture: end it in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=100)


def _mel(hz: Any) -> Any:
    return np.log1p(np.asarray(hz) / 700)


def draw_overview(overview: Overview, title: str) -> Figure:
    """One panel for each stage, over a shared time axis, with frequency on the mel scale."""
    layers, score = overview.layers, overview.score
    count = 4 if score is None else 6
    figure = Figure(figsize=(10, 0.6 + 1.6 * count), layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = iter(figure.subplots(count, sharex=True, sharey=True))
    centres = _mel(mel_edges_hz())
    band_edges = (centres[:-1] + centres[1:]) / 2
    bin_edges = _mel((np.arange(layers["noisy"].shape[1] + 1) - 0.5) * overview.bin_spacing_hz)

    def panel(name: str, values: NDArray[Any], edges: NDArray[Any], unit: str | None, **style: Any) -> Any:
        axes = next(panels)
        mesh = axes.pcolormesh(overview.time_edges_s, edges, values.swapaxes(0, 1), rasterized=True, **style)
        axes.set_title(name, loc="left", fontsize="medium")
        axes.set_yticks(_mel(_TICKS_HZ), [f"{hz / 1000:g}" for hz in _TICKS_HZ])
        axes.set(ylabel="Frequency (kHz)", ylim=(band_edges[0], band_edges[-1]))
        if unit:
            figure.colorbar(mesh, label=unit, pad=0.01, aspect=10)
        return axes

    noisy_db, result_db = (10 * np.log10(layers[name] + 1e-20) for name in ("noisy", "result"))
    levels = {"vmin": noisy_db.max() - RANGE_DB, "vmax": noisy_db.max(), "cmap": "magma"}
    shares = {"vmin": 0, "vmax": 1, "cmap": "gray_r"}
    panel("Input", noisy_db, bin_edges, "Level (dBFS)", **levels)
    panel(
        f"Speech probability ({overview.estimator})",
        layers["probability"],
        band_edges,
        "Probability",
        vmin=0,
        vmax=1,
    )
    panel(f"Mask (probability > {overview.threshold:.2f})", layers["mask"], band_edges, "Kept", **shares)
    if score is not None:
        panel("Ideal mask", layers["ideal"], band_edges, "Kept", **shares)
        hits = layers["hits"]
        kinds = np.stack([hits, layers["ideal"] - hits, layers["mask"] - hits], axis=2)
        colours = np.clip(1 - kinds @ (1 - np.array([to_rgb(colour) for colour in _COLOURS.values()])), 0, 1)
        name = f"Errors (HIT {score.hit:.0f} %, FA {score.false_alarm:.0f} %)"
        panel(name, colours, band_edges, None).legend(
            handles=[Patch(color=colour, label=kind) for kind, colour in _COLOURS.items()],
            loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderpad=0, borderaxespad=0.3,
        )  # fmt: skip
    panel("Result", result_db, bin_edges, "Level (dBFS)", **levels).set_xlabel("Time (s)")
    return figure
