"""A page on which to hear the same clips through rtmask and its peers: one file, with no server."""

import base64
import hashlib
import io
import json
from pathlib import Path
from string import Template

import numpy as np
import soundfile
import soxr
from matplotlib.image import imsave

from bench.peers import PEERS
from bench.systems import enhancer
from rtmask.dsp.bands import mel_edges_hz
from rtmask.lab.spectra import power_spectra

HERE = Path(__file__).parent
SETTINGS = {"WebRTC": "WebRTC:21"}  # Its strongest, which is the nearest to ours.
PICTURE_ROWS, RANGE_DB = 256, 80
TICKS_HZ = (500, 1000, 2000, 4000, 8000, 16000)


def installed_peers():
    """The peers that start, as `enhancer` names them, and those that do not."""
    found, missing = [], []
    for name, peer in PEERS.items():
        try:
            peer()
            found.append(SETTINGS.get(name, name))
        except (ImportError, OSError, AttributeError):  # The last is from a C library that was not found.
            missing.append(name)
    return found, missing


def _base64(write):
    write(file := io.BytesIO())
    return base64.b64encode(file.getvalue()).decode()


def _rows_hz(rate):
    return mel_edges_hz(bands=PICTURE_ROWS - 1, lowest_hz=0, highest_hz=rate / 2)


def _levels_db(sound, rate):
    """On the mel scale, as (rows, frames). A row is the loudest of its bins, so that a tone is not lost."""
    power = power_spectra(sound, rate)
    first_bins = np.rint(_rows_hz(rate)[:-1] / (rate / 2) * (power.shape[1] - 1)).astype(int)
    return 10 * np.log10(np.maximum.reduceat(power, first_bins, axis=1).T + 1e-20)


def make_clip(name, audio, rate, systems):
    """All versions share one gain and one colour scale, so that a voice which is lost sounds and looks so."""
    common_rate = 16000 if rate <= 16000 else 48000  # Every peer takes these two.
    audio, rate = soxr.resample(audio, rate, common_rate, "VHQ"), common_rate
    audio *= np.float32(0.7 / np.abs(audio).max())
    sounds = [audio, *(enhancer(system)(audio, rate) for system in systems)]
    gain = 1 / max(1, *(np.abs(sound).max() for sound in sounds))
    top_db = _levels_db(audio, rate).max()

    def version(sound):
        levels, scale = _levels_db(sound, rate), {"vmin": top_db - RANGE_DB, "vmax": top_db}
        return {
            "flac": _base64(lambda file: soundfile.write(file, gain * sound, rate, "PCM_16", format="FLAC")),
            "jpeg": _base64(
                lambda file: imsave(file, levels, cmap="magma", origin="lower", format="jpeg", **scale)
            ),
        }

    heights = np.interp(TICKS_HZ, _rows_hz(rate), np.linspace(0, 1, PICTURE_ROWS + 1))
    ticks = [
        [f"{hz / 1000:g} kHz", height] for hz, height in zip(TICKS_HZ, heights, strict=True) if height < 1
    ]
    return {"name": name, "ticks": ticks, "versions": [version(sound) for sound in sounds]}


def page(clips, systems):
    def label(name):
        name, _, decibels = name.partition(":")
        name = name if name in PEERS else f"rtmask {name}"
        return f"{name}, {decibels} dB" if decibels else name

    content = {"systems": ["Input", *map(label, systems)], "clips": clips}
    content["id"] = hashlib.sha256(json.dumps(content).encode()).hexdigest()
    parts = {name: (HERE / f"page.{name}").read_text(encoding="utf-8") for name in ("html", "css", "js")}
    # With no "<" in it, no name can end the element that holds it.
    return Template(parts["html"]).substitute(parts, data=json.dumps(content).replace("<", "\\u003c"))
