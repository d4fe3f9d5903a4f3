import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rtmask
from tests.integrations.native.hosts import MANUAL, load_library, run_manual, valgrind
from tests.integrations.native.test_ladspa import RATES, assert_same, streamed
from tests.signals import noisy
from tests.test_docs import blocks_of


@pytest.fixture(scope="module")
def library(library_folder):
    return load_library(library_folder / "librtmask.so")


@pytest.fixture(scope="module")
def program(library_folder):
    (library_folder.parent / "mask.c").write_text(blocks_of(MANUAL, "c")[0][0])
    run_manual("cc mask.c", library_folder.parent)
    return library_folder.parent / "mask"


def process(library, stream, audio, block):
    out = np.empty_like(audio)
    for start in range(0, len(audio), block):
        piece = audio[start : start + block]
        library.rtmask_process(stream, piece.ctypes.data, out[start:].ctypes.data, len(piece))
    return out


def test_the_manuals_program_gives_what_a_stream_gives(program):
    audio = noisy(3.001, 48000, 1)
    out = subprocess.check_output(program, input=audio.tobytes())
    assert_same(np.frombuffer(out, np.float32)[:, None], streamed(audio, 48000))


def test_it_is_clean_under_valgrind_and_processing_allocates_nothing(program):
    reports = [valgrind(program, input=noisy(seconds, 48000).tobytes()).stderr for seconds in (0.001, 1)]
    short, long = (re.search(rb"total heap usage: .*", report)[0] for report in reports)
    assert short == long and b"no leaks are possible" in reports[1]


def test_streams_run_at_once(library):
    def check(rate, channels, block):
        audio, stream = noisy(1, rate, channels), library.rtmask_create(rate, channels)
        twin = rtmask.Stream(rate, channels, estimator="net")
        assert_same(process(library, stream, audio, block), twin.process(audio))
        assert library.rtmask_delay(stream) == twin.delay
        assert library.rtmask_speech_probability(stream) == pytest.approx(twin.speech_probability, abs=1e-3)
        library.rtmask_destroy(stream)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(check, (8000, 48000, 48000, 44100), (1, 2, 8, 3), (1, 480, 99999, 37)))


def test_controls_act_as_a_streams_do(library):
    stream, twin = library.rtmask_create(16000, 1), rtmask.Stream(16000, estimator="net")
    changes = [("attenuation", 12), ("bypass", 7), ("attenuation", 25), ("bypass", 0)]
    for block, (name, value) in zip(np.split(noisy(2, channels=1), 4), changes, strict=True):
        getattr(library, f"rtmask_set_{name}")(stream, value)
        setattr(twin, *(("bypass", bool(value)) if name == "bypass" else ("max_attenuation", value)))
        assert_same(process(library, stream, block, 160), twin.process(block))
    library.rtmask_destroy(stream)


def test_the_header_names_what_there_is(library, library_folder):
    header = (library_folder / "rtmask.h").read_text()
    symbols = subprocess.check_output(
        ["nm", "-D", "--defined-only", library_folder / "librtmask.so"], text=True
    )
    assert set(re.findall(r"(\w+)\(", header)) == set(symbols.split()[2::3])
    assert tuple(map(int, re.findall(r"\d{4,}", header))) == RATES
    for rate in RATES:
        stream = library.rtmask_create(rate, 8)
        assert stream
        library.rtmask_destroy(stream)


@pytest.mark.parametrize(("rate", "channels"), [(0, 0), (-48000, 1), (47999, 1), (48000, 0), (48000, 9)])
def test_other_streams_are_null(library, rate, channels):
    assert library.rtmask_create(rate, channels) is None
    library.rtmask_destroy(None)
