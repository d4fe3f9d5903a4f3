"""Draws quality against CPU cost, from what bench.quality and `pytest bench` left in results.json."""

from pathlib import Path

from matplotlib.figure import Figure

from bench.results import load_results
from rtmask.estimators import NAMES

PICTURE = Path(__file__).parents[1] / "docs/images/quality-and-cost.png"
LABELS_BELOW = ("Speex", "GTCRN", "RNNoise", "WebRTC")


def main():
    results, figure = load_results(), Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, figures in results.items():
        if "cost" in figures:
            colour, point = "tab:blue" if name in NAMES else "dimgrey", (figures["cost"], figures["pesq"])
            axes.plot(*point, "o" if name in NAMES else "s", color=colour)
            label, rise = f"rtmask {name}" if name in NAMES else name, -15 if name in LABELS_BELOW else 7
            axes.annotate(label, point, (0, rise), textcoords="offset points", ha="center", color=colour)
    unprocessed = results["unprocessed"]["pesq"]
    axes.axhline(unprocessed, color="silver", linestyle="--")
    axes.text(
        0.99,
        unprocessed + 0.01,
        "unprocessed",
        color="grey",
        ha="right",
        transform=axes.get_yaxis_transform(),
    )
    axes.set(
        xscale="log",
        xlabel="CPU time, as a multiple of WebRTC's (streaming from Python)",
        ylabel="Wide-band PESQ",
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PICTURE, dpi=120)


if __name__ == "__main__":
    main()
