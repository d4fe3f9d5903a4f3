"""Training. Each estimator has a module of its name here, with a function `train`."""

import importlib
import os
from pathlib import Path
from typing import Any

from rtmask.estimators import find
from rtmask.estimators.interface import Model
from rtmask.estimators.model_file import SHIPPED, load_model, save_model, shipped_model
from rtmask.lab.corpus import Source, load_folder
from rtmask.lab.training.scenes import Scenes, split
from rtmask.progress import Progress, no_progress


def train_model(
    estimator: str,
    speech: Source,
    noise: Source,
    out: str | os.PathLike[str],
    *,
    seed: int = 0,
    minutes: float | None = None,
    fine_tune: bool = False,
    start: str | os.PathLike[str] | None = None,
    learning_rate: float | None = None,
    rooms: Source | None = None,
    voices: str | None = None,
    upper_band_only: bool = False,
    fit_gain: bool = False,
    force: bool = False,
    progress: Progress = no_progress,
) -> Model:
    """Train an estimator on folders of clean speech and of noise, and write its model to `out`.

    minutes: for "net", the time budget. It checkpoints beside `out`, and the same call resumes from there.
    fine_tune: for "net", start from the shipped model.
    start: for "net", start from this model file.
    learning_rate: for "net", the peak. It is 0.003 from scratch and 0.0003 from a model.
    rooms: for "net", measured room responses, to use beside the simulated ones.
    voices: for "net", "nearest" teaches it to turn bystanders down. Default: as `start`, else "all".
    upper_band_only: for "net", from a model, train only the layers above 8 kHz. That is much faster.
    fit_gain: for the others, also adapt the shipped soft gain to this data.
    force: replace `out` if it exists.
    """
    out, is_network = Path(out), find(estimator, "all" if voices is None else voices).gives_gain
    if (minutes is not None or fine_tune) and not is_network:
        raise ValueError(f"minutes and fine-tune are for net, not {estimator}")
    if (start is not None or learning_rate is not None or rooms is not None) and not is_network:
        raise ValueError(f"start, learning-rate and rooms are for net, not {estimator}")
    if fine_tune and start is not None:
        raise ValueError("fine-tune starts from the shipped model: leave out either it or start")
    if upper_band_only and not fine_tune and start is None:
        raise ValueError("upper-band-only goes on from a net model: add fine-tune or start")
    if fit_gain and is_network:
        raise ValueError(f"{estimator} always learns its gain: leave out fit-gain")
    if out.is_dir() or not os.access(out.parent, os.W_OK):
        raise ValueError(f"cannot write {out}: name a file in a folder that exists and is writable")
    if out.exists() and not force:
        raise ValueError(f"{out} exists: add --force to replace it")
    # Imported before the long work, so that a missing extra shows at once.
    train = importlib.import_module(f"{__name__}.{estimator}").train
    if fit_gain:
        from rtmask.lab.training.gain_rule import fit_gain_rule

    checkpoint, own = out.with_name(f"{out.name}.checkpoint"), dict[str, Any]()
    if is_network:
        first = None if start is None else load_model(start, estimator)
        voices = voices or ("all" if first is None else first.estimator.voices)
        first = shipped_model(estimator, voices) if fine_tune else first
        own = {"checkpoint": checkpoint, "start": first, "learning_rate": learning_rate}
        own["upper_band_only"] = upper_band_only
        if voices == "nearest":
            from rtmask.lab.training.nearest import NearestCourse

            own["course"] = NearestCourse()
        elif first is not None and first.estimator.voices != voices:
            raise ValueError(f"{start} keeps only the nearest voice: start from a model that keeps all")
        own |= {} if minutes is None else {"minutes": minutes}
        own |= {} if rooms is None else {"rooms": load_folder(rooms, progress, whole_band=True)}
    talkers, noises = (load_folder(folder, progress, whole_band=is_network) for folder in (speech, noise))
    model: Model = train(talkers, noises, seed=seed, progress=progress, **own)
    if not is_network:
        is_new = not (SHIPPED / f"{estimator}.npz").exists()  # Its first model borrows spp's gain.
        model.gain_rule[:] = shipped_model("spp" if is_new else estimator).gain_rule
    if fit_gain:
        fit_gain_rule(model, Scenes(split(talkers)[0], split(noises)[0], seed), seed=seed, progress=progress)
    save_model(model, out)
    if is_network:
        checkpoint.unlink(missing_ok=True)
    return model
