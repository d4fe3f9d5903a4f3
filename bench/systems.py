"""The systems and the mixtures that the quality benchmarks share."""

import argparse
from pathlib import Path

import rtmask
from bench.peers import PEERS
from rtmask.lab.corpus import RATE, load_folder
from rtmask.lab.mixing import mixtures


def options_for(name):
    """For an estimator, "nearest" or a model file."""
    return {"voices" if name == "nearest" else "model" if name.endswith(".npz") else "estimator": name}


def enhancer(name):
    """f(audio, rate) for "unprocessed", a peer, an estimator or a model file.

    "net@8" sets the delay, and "net:20", "WebRTC:21" or "Speex:30" the most attenuation.
    """
    name, _, decibels = name.partition(":")
    if name == "unprocessed":
        return lambda audio, rate=RATE: audio
    if name in PEERS:
        depth = {"decibels": int(decibels)} if decibels else {}
        return lambda audio, rate=RATE: PEERS[name].at(rate, **depth).run(audio, rate)
    name, _, delay_ms = name.partition("@")
    options = {"delay_ms": int(delay_ms or 32), "max_attenuation": float(decibels) if decibels else None}
    return lambda audio, rate=RATE: rtmask.enhance(audio, rate, **options, **options_for(name))


def parse_arguments(description, systems, sentences=10):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpus", type=Path, help="a folder with speech/test and noise/test")
    parser.add_argument("systems", nargs="*", default=systems)
    parser.add_argument("--sentences", type=int, default=sentences, help="for each noise and SNR")
    return parser.parse_args()


def corpus_mixtures(arguments, keep=lambda name: True):
    """Every test noise at -5, 0, 5, 10 and 15 dB, with half a second of noise first."""
    speech = [r for r in load_folder(arguments.corpus / "speech/test") if keep(r.name)]
    return list(mixtures(speech, load_folder(arguments.corpus / "noise/test"), sentences=arguments.sentences))
