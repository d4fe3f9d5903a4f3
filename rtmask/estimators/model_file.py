"""Model files: plain arrays in a NumPy .npz archive. Loading one runs no code."""

import functools
import io
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.atomic import replacing
from rtmask.dsp.frame import BANDS, CORE_RATE_HZ, FRAME_MS
from rtmask.estimators import find
from rtmask.estimators.interface import Estimator, Model

FORMAT_VERSION = 2
MAX_MODEL_BYTES = 64_000_000

_PACKAGE = Path(__file__).parents[1]
# The wheel carries models/ inside the package; a checkout has it beside the package.
SHIPPED = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"


def _settings(estimator: Estimator) -> dict[str, Any]:
    return {"rate_hz": CORE_RATE_HZ, "frame_ms": FRAME_MS, "bands": BANDS, **estimator.settings}


def _fields(name: str, array: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Views of the plain arrays in one record, by dotted name."""
    if array.dtype.names is None:
        return {name: array[0, ...]}
    return {
        key: view
        for field in array.dtype.names
        for key, view in _fields(f"{name}.{field}", array[field]).items()
    }


def _arrays(model: Model) -> dict[str, NDArray[Any]]:
    """Views of all that a file holds of `model`."""
    gain_rule = {} if model.estimator.gives_gain else _fields("gain_rule", model.gain_rule)
    return {"thresholds": model.thresholds, **_fields("weights", model.weights), **gain_rule}


def save_model(model: Model, path: str | Path) -> None:
    """Write `model`, atomically."""
    header = {"format_version": FORMAT_VERSION, "estimator": model.estimator.name}
    arrays: dict[str, Any] = header | {"settings": json.dumps(_settings(model.estimator))} | _arrays(model)
    save_arrays(path, arrays)


def save_arrays(path: str | os.PathLike[str], arrays: dict[str, Any]) -> None:
    """Write a .npz archive under exactly this name, atomically."""
    with replacing(Path(path)) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


@functools.cache
def shipped_model(name: str, voices: str = "all") -> Model:
    """The model that comes with an estimator. It is shared: copy it before changing it."""
    find(name, voices)
    return load_model(SHIPPED / f"{name if voices == 'all' else voices}.npz", name)


def load_model(path: str | os.PathLike[str], estimator: str | None = None) -> Model:
    """Read a model, for `estimator` if that is given. A wrong, damaged or newer file raises a ValueError."""
    path = Path(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
                raise _Refusal(f"is larger than a model can be ({MAX_MODEL_BYTES // 10**6} MB)")
            return _read(archive, estimator)
    except _Refusal as refusal:
        raise ValueError(f"{path} {refusal}") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ValueError(f"cannot read the model {path}: {error.strerror}") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        KeyError,
        ValueError,
        TypeError,
        RuntimeError,
        MemoryError,
    ) as error:
        raise ValueError(f"{path} is damaged or is not an rtmask model") from error


class _Refusal(Exception):
    """What is wrong with a file that can be read."""


def _read(archive: zipfile.ZipFile, wanted: str | None) -> Model:
    def stored(name: str) -> NDArray[Any]:
        return np.lib.format.read_array(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)

    if (version := int(stored("format_version"))) > FORMAT_VERSION:
        raise _Refusal(f"has model format {version}, which is newer than this rtmask reads: upgrade rtmask")
    name = str(stored("estimator"))
    if wanted not in (None, name):
        raise _Refusal(f"is a model for the estimator {name!r}, not {wanted!r}")
    settings = dict(json.loads(str(stored("settings"))))
    whole_band = any(member.startswith("weights.upper_") for member in archive.namelist())
    model = Model.blank(find(name, settings.get("voices", "all"), whole_band=whole_band))
    if settings != _settings(model.estimator):
        raise _Refusal(f"was trained for other settings: {settings}")
    for key, target in _arrays(model).items():
        if (
            version == 1 and key == "gain_rule.tempered"
        ):  # New in format 2. Without it, the model sounds as it did.
            continue
        values = stored(key)
        if values.shape != target.shape or values.dtype != target.dtype or not np.isfinite(values).all():
            raise _Refusal(f"is damaged: its array {key!r} has the wrong shape, type or values")
        target[...] = values
    if not ((model.thresholds > 0) & (model.thresholds < 1)).all():
        raise _Refusal("is damaged: its thresholds are not between 0 and 1")
    return model
