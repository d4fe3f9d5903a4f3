"""Fair timing: CPU time, with the contenders taking turns, on audio that nothing was tuned to."""

import functools
import resource
import subprocess
import time

import numpy as np
import soxr

from rtmask.files.demo import noisy_sample
from rtmask.lab.training.synthetic import clicks, tones


@functools.cache
def _scene(rate):
    rng, (audio, source_rate) = np.random.default_rng(7), noisy_sample()
    clatter = clicks(len(audio), rng) + 50 * tones(len(audio), rng)
    return soxr.resample(audio[:, 0] + clatter * (0.01 / clatter.std()), source_rate, rate)


def signal(seconds, rate=16000, channels=1):
    """Speech in noise, clicks and tones. It is never silent, because some suppressors rest in silence."""
    scene = _scene(rate)
    tracks = np.stack([np.roll(scene, 5 * channel) for channel in range(channels)], axis=1)
    audio = np.resize(tracks, (round(seconds * rate), channels))
    return audio[:, 0] if channels == 1 else audio


def in_blocks(process, audio, samples):
    """Work that feeds `audio` to `process`, one Python call for each block."""
    blocks = list(audio[: len(audio) // samples * samples].reshape(-1, samples, *audio.shape[1:]))

    def work():
        for block in blocks:
            process(block)

    return work


def cpu_seconds(work):
    start = time.thread_time()
    work()
    return time.thread_time() - start


def interleaved(works, rounds=15):
    """The median CPU seconds of each, after one round to warm up."""
    return np.median([[cpu_seconds(work) for work in works] for _ in range(rounds + 1)][1:], axis=0)


def command_seconds(command, **options):
    """The CPU seconds of a command with all its children, and its wall-clock seconds."""

    def spent():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([usage.ru_utime + usage.ru_stime, time.perf_counter()])

    before = spent()
    subprocess.run(command, shell=True, check=True, stdout=subprocess.DEVNULL, **options)
    return spent() - before
