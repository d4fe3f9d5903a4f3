"""Draws quality against CPU cost, from what the benchmarks left in results.json."""

from pathlib import Path

from matplotlib.figure import Figure

from bench.results import load_results
from rtmask.estimators import NAMES

PICTURE = Path(__file__).parents[1] / "docs/images/quality-and-cost.png"
PANELS = {"pesq": "PESQ, on mixtures", "dnsmos": "DNSMOS overall, on real recordings"}
SHOWN = ("spp", "net")
LABELS_BELOW = ("Speex", "GTCRN", "RNNoise", "WebRTC")


def best(results, name, score):
    """Ours have their defaults. A peer has the best of its settings, such as "WebRTC:21"."""
    settings = [name] if name in NAMES else [key for key in results if key.partition(":")[0] == name]
    return max(results[key].get(score, 0) for key in settings)


def draw(axes, results, score):
    for name, figures in results.items():
        if "cost" in figures and (name in SHOWN or name not in NAMES):
            colour = "tab:blue" if name in NAMES else "dimgrey"
            point = figures["cost"], best(results, name, score)
            axes.plot(*point, "o" if name in NAMES else "s", color=colour)
            label, rise = f"rtmask {name}" if name in NAMES else name, -15 if name in LABELS_BELOW else 7
            axes.annotate(label, point, (0, rise), textcoords="offset points", ha="center", color=colour)
    unprocessed = results["unprocessed"][score]
    axes.axhline(unprocessed, color="silver", linestyle="--")
    axes.text(
        0.99,
        unprocessed + 0.01,
        "unprocessed",
        color="grey",
        ha="right",
        transform=axes.get_yaxis_transform(),
    )
    axes.set(xscale="log", title=PANELS[score])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.18, 0.1)
    axes.spines[["top", "right"]].set_visible(False)


def main():
    results, figure = load_results(), Figure(figsize=(9, 4), layout="constrained")
    for axes, score in zip(figure.subplots(1, len(PANELS)), PANELS, strict=True):
        draw(axes, results, score)
    figure.supxlabel("CPU time on AVX2, as a multiple of WebRTC's (streaming from Python)", size="medium")
    figure.savefig(PICTURE, dpi=110)


if __name__ == "__main__":
    main()
