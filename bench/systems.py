"""The systems and the mixtures that the quality benchmarks share."""

import argparse
import functools
from pathlib import Path

import rtmask
from bench.peers import PEERS
from rtmask.lab.corpus import RATE, load_folder
from rtmask.lab.mixing import mixtures


def enhancer(name):
    """For "unprocessed", a peer, or an estimator: "net@8" sets its delay, "net:20" its max_attenuation."""
    if name == "unprocessed":
        return lambda audio: audio
    if name in PEERS:
        return PEERS[name].enhance
    name, _, decibels = name.partition(":")
    estimator, _, delay_ms = name.partition("@")
    options = {"delay_ms": int(delay_ms or 32), "max_attenuation": float(decibels) if decibels else None}
    return functools.partial(rtmask.enhance, rate=RATE, estimator=estimator, **options)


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
