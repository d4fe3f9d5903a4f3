"""The exports' load time, their speed beside `enhance`, and PipeWire's delay: python -m bench.native

With the argument `pipewire` it measures the delay instead of the rest.
"""

import functools
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import rtmask
from bench.timing import cpu_seconds, interleaved, signal
from rtmask.integrations.native import export_ladspa, export_library
from rtmask.options import Options
from tests.integrations.native.desktop import Desktop, lag_samples
from tests.integrations.native.hosts import Plugin, load_library

RATE_HZ, SECONDS = 48_000, 20


def copies(path: Path, count: int) -> list[Path]:
    """Each is a new file to the loader."""
    return [shutil.copy(path, path.with_suffix(f".{turn}of{count}.so")) for turn in range(count)]


def load_ms(path: Path) -> float:
    """From dlopen to the end of activate."""
    times = []
    for copy in copies(path, 15):
        start = time.perf_counter()
        Plugin(copy, RATE_HZ)
        times.append(time.perf_counter() - start)
    return 1000 * float(np.median(times))


def run_plugin(plugin: Plugin, source: np.ndarray, sink: np.ndarray) -> None:
    plugin.connect(4, [*source, *sink])
    plugin.kind.run(plugin.handle, source.shape[1])


def speed(folder: Path, estimator: str) -> None:
    """The speed depends on where the loader puts the code, so each file is loaded three times."""
    options, paths = Options(estimator=estimator), [folder / "own.so", folder / "portable.so"]
    for path, portable in zip(paths, (False, True), strict=True):
        export_ladspa(path, options, portable)
    export_library(folder, options)
    libraries = [load_library(path) for path in copies(folder / "librtmask.so", 3)]
    plugins = [copy for path in paths for copy in copies(path, 3)]
    for rate, channels in ((16_000, 1), (RATE_HZ, 1), (RATE_HZ, 2)):
        audio = signal(SECONDS, rate, channels).astype(np.float32).reshape(-1, channels)
        planes = np.ascontiguousarray(audio.T)
        out = planes.copy()
        works = [functools.partial(rtmask.enhance, audio, rate, estimator=estimator)]
        for library in libraries:
            arguments = library.rtmask_create(rate, channels), audio.ctypes.data, out.ctypes.data, len(audio)
            works.append(functools.partial(library.rtmask_process, *arguments))
        works += [
            functools.partial(run_plugin, Plugin(path, rate, channels), planes, out) for path in plugins
        ]
        python, *native = interleaved(works)
        ratios = " | ".join(f"{python / np.median(three):.2f}x" for three in np.reshape(native, (-1, 3)))
        cost = f"{1000 * python / SECONDS:.2f} ms"
        print(f"| `{estimator}` | {rate // 1000} kHz, {channels} | {cost} | {ratios} |")
    print(f"{estimator}: {paths[0].stat().st_size / 1e6:.1f} MB, loads in {load_ms(paths[0]):.2f} ms")
    hop_times(paths[0])


def hop_times(path: Path) -> None:
    """A fade through the denormal floats is where recursive filters stall."""
    hop, speech = RATE_HZ * 16 // 1000, signal(16, RATE_HZ)
    fade = speech * np.geomspace(1, 1e-46, len(speech))
    for name, audio in (("speech", speech), ("fade", fade)):
        hops, times = audio.astype(np.float32).reshape(-1, 1, hop), []
        for plugin in (Plugin(path, RATE_HZ) for _ in range(5)):
            for block in hops.copy():
                plugin.connect(4, [*block, *block])
                times.append(cpu_seconds(functools.partial(plugin.kind.run, plugin.handle, hop)))
        print(f"{name}: the slowest hop takes {1e6 * np.median(np.reshape(times, (5, -1)), 0).max():.0f} us")


def pipewire_delays() -> None:
    with Desktop(RATE_HZ) as desktop:
        for quantum in (256, 1024):
            lag = lag_samples(*desktop.record_both(signal(4, RATE_HZ), quantum))
            print(f"quantum {quantum}: {lag} samples, {1000 * lag / RATE_HZ:.1f} ms")


if __name__ == "__main__":
    if sys.argv[1:] == ["pipewire"]:
        pipewire_delays()
    else:
        print("| Estimator | Rate, channels | `enhance`, per second | Library | Plugin | Portable plugin |")
        for name in ("net", "spp"):
            with tempfile.TemporaryDirectory() as scratch:
                speed(Path(scratch), name)
