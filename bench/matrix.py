"""Every estimator through every interface, as a multiple of what its kernels and its I/O need.

For calls from Python, the limit is the frame loop alone on warm buffers. For commands, it is that, plus
starting Python and importing numba, plus what cat or FFmpeg takes to pass the same file on.
pipecat's and LiveKit's rows appear if they are installed.
"""

import argparse
import collections
import functools
import itertools
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import rtmask
from bench.calls import installed_filters
from bench.native import run_plugin
from bench.systems import options_for
from bench.timing import command_seconds, in_blocks, interleaved, signal
from rtmask.engine import Engine
from rtmask.estimators import NAMES
from rtmask.integrations.native import export_ladspa
from rtmask.live.relay import time_callback
from rtmask.options import Options
from rtmask.stream import block_runner
from tests.integrations.native.hosts import Plugin

FORMATS = [*itertools.product((8000, 16000, 44100, 48000), (1, 2)), (48000, 6)]
BLOCKS_MS = (1, 10, 100, 1000)
TIMED_SECONDS = 2
FILM_SECONDS, TRACKS = 120, 8
FFMPEG = "ffmpeg -v error -nostdin -y"


def kernels_of(name, rate, channels):
    audio, engine = (
        signal(TIMED_SECONDS, rate, channels),
        Engine(rate, channels, Options(**options_for(name))),
    )
    runner, out = block_runner(audio.dtype), np.empty(audio.size, audio.dtype)
    return lambda: runner(engine.turn_address, audio.ravel(), out)


def python_cells(name, rate, channels, durations, plugin_path):
    options, kernels = options_for(name), kernels_of(name, rate, channels)
    audio, stream = signal(TIMED_SECONDS, rate, channels), rtmask.Stream(rate, channels, **options)

    def multiple(work, seconds=TIMED_SECONDS):
        cost, limit = interleaved([work, kernels], 7 if seconds < 10 else 1)
        return cost / seconds / (limit / TIMED_SECONDS)

    if channels > 1:
        yield "Each channel, over mono", 1 / multiple(kernels_of(name, rate, 1)) / channels
    for seconds, function in itertools.product(durations, (rtmask.enhance, rtmask.speech_segments)):
        work = functools.partial(function, signal(seconds, rate, channels), rate, **options)
        yield f"`{function.__name__}`, {seconds:g} s", multiple(work, seconds)
    for ms in BLOCKS_MS:
        yield f"`Stream`, {ms} ms blocks", multiple(in_blocks(stream.process, audio, rate * ms // 1000))
    for framework, make in installed_filters().items() if channels == 1 else ():
        pcm = (audio * 16384).astype(np.int16)
        yield f"{framework}'s filter, 20 ms", multiple(in_blocks(make(rate, **options), pcm, rate // 50))
    if channels <= 2:
        planes = np.ascontiguousarray(audio.reshape(-1, channels).T, np.float32)
        plugin = Plugin(plugin_path, rate, channels)
        yield "The plugin", multiple(functools.partial(run_plugin, plugin, planes, planes.copy()))
    call_s = np.median(time_callback(rate, channels, Options(**options), calls=300))
    yield (
        "The callback",
        call_s * rate / Engine(rate, 1, Options()).hop_samples / kernel_cost(name, rate, channels),
    )


@functools.cache
def kernel_cost(name, rate, channels):
    """In seconds for each second."""
    return interleaved([kernels_of(name, rate, channels)], 5)[0] / TIMED_SECONDS


@functools.cache
def start_seconds():
    return min(command_seconds("python -c 'import numba'")[0] for _ in range(3))


def process_command(name):
    ((option, value),) = options_for(name).items()
    return f"rtmask process --force --track all --{option} {value}"


def over_limit(command, plain, kernel_seconds):
    return command_seconds(command)[0] / (start_seconds() + command_seconds(plain)[0] + kernel_seconds)


def command_cells(name, rate, channels, durations, folder):
    run, out = process_command(name), folder / "out.wav"
    for seconds in durations:
        source, needed = folder / f"{seconds:g}.wav", kernel_cost(name, rate, channels) * seconds
        if not source.exists():
            soundfile.write(source, signal(seconds, rate, channels), rate)
        yield (
            f"`process`, {seconds:g} s",
            over_limit(f"{run} {source} {out}", f"cat {source} > {out}", needed),
        )
        piped = f"cat {source} | {run} - - | cat", f"cat {source} | cat | cat"
        yield f"A pipe, {seconds:g} s", over_limit(*piped, needed)


def films(folder):
    """For each: its path, its tracks, and the options with which FFmpeg encodes its sound."""
    soundfile.write(sound := folder / "sound.wav", signal(FILM_SECONDS, 48000, 2), 48000)
    pictures = "-f lavfi -i testsrc2=s=1280x720:r=25:d=2,noise=alls=12:allf=t -preset ultrafast -b:v 8M"
    command_seconds(f"{FFMPEG} {pictures} {folder}/shot.mp4")
    for label, file, tracks, codec in (
        ("MP4 with AAC", "film.mp4", 1, "-c:a aac -b:a 160k"),
        ("MOV with PCM", "film.mov", 1, "-c:a pcm_s16le"),
        (f"MKV with {TRACKS} FLAC tracks", "film.mkv", TRACKS, "-c:a flac"),
    ):
        inputs = f"-stream_loop -1 -i {folder}/shot.mp4 -i {sound} -map 0 {'-map 1 ' * tracks}"
        command_seconds(f"{FFMPEG} {inputs} -t {FILM_SECONDS} -c:v copy {codec} {folder / file}")
        yield label, (folder / file, tracks, codec)


def film_cell(name, film, tracks, codec):
    out = film.with_stem("out")
    ours, plain = (
        f"{process_command(name)} {film} {out}",
        f"{FFMPEG} -i {film} -map 0 -c:v copy {codec} {out}",
    )
    return over_limit(ours, plain, kernel_cost(name, 48000, 2) * FILM_SECONDS * tracks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", default=[*NAMES, "nearest"])
    parser.add_argument("--seconds", type=float, nargs="+", default=[0.2, 120])
    arguments = parser.parse_args()
    systems, worst = arguments.systems, collections.defaultdict(lambda: collections.defaultdict(float))

    def report(name, where, cells):
        print(
            name, where, *(f"{label}: {value:.2f}" for label, value in cells.items()), sep=" | ", flush=True
        )
        for label, value in cells.items():
            worst[label][name] = max(worst[label][name], value)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        soundfile.write(short := folder / "short.wav", signal(1), 16000)
        for name in systems:
            export_ladspa(folder / f"{name}.so", Options(**options_for(name)), False)
            command_seconds(f"{process_command(name)} {short} {folder}/out.wav")  # Fills the compile cache.
        for rate, channels in FORMATS:
            with tempfile.TemporaryDirectory() as files:
                for name in systems:
                    cells = dict(python_cells(name, rate, channels, arguments.seconds, folder / f"{name}.so"))
                    cells |= command_cells(name, rate, channels, arguments.seconds, Path(files))
                    report(name, f"{rate} Hz, {channels}", cells)
        made = dict(films(folder))
        for name in systems:
            report(
                name, "films", {f"`process`, {label}": film_cell(name, *film) for label, film in made.items()}
            )
    print("\n| The worst of the formats |", *(f"`{name}` |" for name in systems))
    for label, row in worst.items():
        print(f"| {label} |", *(f"{row[name]:.1f} |" for name in systems))


if __name__ == "__main__":
    main()
