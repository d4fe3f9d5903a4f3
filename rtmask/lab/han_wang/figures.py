"""The experiment's two pictures."""

import numpy as np
from matplotlib.figure import Figure

from rtmask.lab.corpus import RATE
from rtmask.lab.grids import ideal_mask_on
from rtmask.lab.han_wang.experiment import Results
from rtmask.lab.han_wang.noise_length import CHANNELS, PLACES, SNR_DB, label_of
from rtmask.lab.han_wang.published import PUBLISHED, SEEN_NOISES
from rtmask.lab.scores import score_mask

PICTURED_CONDITION = ("factory", 0)
PUBLISHED_STAGES = {"classifier": "SVM", "own thresholds": "Re-thresholded", "own segmentation": "Segmented"}


def draw_stages(results: Results) -> Figure:
    """The first test sentence's ideal mask, and Han-Wang's after each stage."""
    mixture = results.material.mixtures(PICTURED_CONDITION)[0]
    ideal = ideal_mask_on("gammatone", mixture.speech, mixture.noise)
    panels = {"Ideal mask": ideal}
    for stage, title in PUBLISHED_STAGES.items():
        mask = results.han_wang.mask(mixture.noisy, RATE, stage=stage)
        score = score_mask(mask, ideal)
        panels[f"{title}: HIT {score.hit:.0f} %, FA {score.false_alarm:.0f} %"] = mask
    figure = Figure((10, 6), layout="constrained")
    figure.suptitle(
        f"One test sentence in {PICTURED_CONDITION[0]} noise at {PICTURED_CONDITION[1]} dB (white: speech)"
    )
    ticks_hz = (100, 300, 1000, 3000, 8000)
    for axes, (title, mask) in zip(
        figure.subplots(2, 2, sharex=True, sharey=True).flat, panels.items(), strict=True
    ):
        channels = np.arange(len(mask.frequencies))
        axes.pcolormesh(mask.times, channels, mask.binary.T, cmap="gray", vmin=0, vmax=1)
        axes.set(title=title, xlabel="Time (s)", ylabel="Channel's centre (Hz)")
        axes.set_yticks(np.interp(ticks_hz, mask.frequencies, channels), list(map(str, ticks_hz)))
        axes.label_outer()
    return figure


def draw_noise_lengths(results: Results) -> Figure:
    """HIT-FA against the length of the shared noise, between the two protocols."""
    figure = Figure((8, 4.2), layout="constrained")
    axes = figure.subplots()
    for role in SEEN_NOISES:
        found = (results.by_noise_length.get((role, place)) for place in PLACES)
        scores = [np.nan if score is None else score.hit_minus_fa for score in found]
        (line,) = axes.plot(range(1, len(PLACES) - 1), scores[1:-1], "o-", label=role)
        axes.plot([0, len(PLACES) - 1], [scores[0], scores[-1]], "s", color=line.get_color())
        axes.axhline(PUBLISHED["ams-svm"][role, SNR_DB].hit_minus_fa, color=line.get_color(), linestyle=":")
    axes.plot([], [], "k:", label="the paper, 25 channels")
    axes.set_xticks(range(len(PLACES)), list(map(label_of, PLACES)))
    axes.set(
        title=f"AMS-SVM at {SNR_DB} dB on {len(CHANNELS)} channels, with one model for each noise",
        xlabel="Noise from which both training and test take random excerpts",
        ylabel="HIT - FA (%)",
        ylim=(0, 100),
    )
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left", frameon=False)
    return figure
