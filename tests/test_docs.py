"""The examples in the README and the manual run as they are written.

Each page runs in a scratch folder of recordings: first the `rtmask` lines of its sh blocks, then its python
blocks as one script. Blocks of other kinds are not run.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from rtmask.files.demo import SPEECH_PATH

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RATE = 16000
COMMAND = re.compile(r"(^|[|;&] *)rtmask ")
# These need a sound device, a corpus or a long time. Their own tests run them.
NOT_RUN = re.compile(r"rtmask (live|play|devices|train|reproduce|bench)\b|corpus|--play\b")
TIMEOUT_SECONDS = 900


def blocks_of(text, language):
    """Each block's code, and the number of lines before it."""
    found = re.finditer(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return [(block[1], text.count("\n", 0, block.start(1))) for block in found]


def commands_of(text):
    lines = [line for code, _ in blocks_of(text, "sh") for line in code.replace("\\\n", " ").splitlines()]
    lines = [re.sub(r".*pip install [^&]*&& ", "", line) for line in lines]  # It is installed already.
    return [line for line in lines if COMMAND.search(line) and not NOT_RUN.search(line.split(" #")[0])]


def script_of(text):
    """The python blocks, each at its own line number so that a traceback points into the page."""
    script = ""
    for code, lines_before in blocks_of(text, "python"):
        script += "\n" * (lines_before - script.count("\n")) + code
    return script


def fill(folder):
    speech, rate = soundfile.read(SPEECH_PATH)
    speech = soxr.resample(speech, rate, RATE)
    speech *= 0.5 / abs(speech).max()
    clean = np.concatenate([np.zeros(RATE // 2), speech])[: 4 * RATE]
    noise = np.random.default_rng(0).standard_normal(8 * RATE) * clean.std() / 2
    files = {"clean": clean, "noise": noise[: len(clean)], "noisy": clean + noise[: len(clean)]}
    files |= {"speech/first": clean, "speech/second": speech[-3 * RATE :], "noise/hiss": noise}
    for name, audio in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        soundfile.write(folder / f"{name}.wav", audio, RATE)


def run(arguments, folder):
    # With no sound server or ALSA device to find, `rtmask demo` writes files and plays nothing.
    alsa = folder / ".alsa.conf"
    alsa.write_text("pcm.default.type pulse\n")  # PortAudio aborts if ALSA defines no device at all.
    silent = {"PULSE_SERVER": f"unix:{folder}/none", "ALSA_CONFIG_PATH": str(alsa), "MPLBACKEND": "agg"}
    done = subprocess.run(
        arguments,
        cwd=folder,
        env=os.environ | silent,
        input="",
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert done.returncode == 0, f"{arguments[-1][-200:]}\n{done.stderr}"


def has_examples(page):
    text = page.read_text(encoding="utf-8")
    return bool(commands_of(text) or script_of(text))


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    commands = commands_of(text)
    tools = {tool for line in commands for tool in ("bash", *re.findall(r"\b(?:ffmpeg|sox)\b", line))}
    if missing := sorted(tool for tool in tools if not shutil.which(tool)):
        pytest.skip(f"needs {', '.join(missing)}")
    for framework in re.findall(r"^from (pipecat|livekit)\b", script_of(text), re.MULTILINE):
        pytest.importorskip(framework)
    fill(tmp_path)
    this_rtmask = f'rtmask() {{ {shlex.quote(sys.executable)} -m rtmask "$@"; }}'
    for line in commands:
        run(["bash", "-e", "-o", "pipefail", "-c", f"{this_rtmask}\n{line}"], tmp_path)
    if script := script_of(text):
        (tmp_path / ".script").write_text(script, encoding="utf-8")
        # Run without a file, so that worker processes do not run the page again.
        start = f"exec(compile(open('.script', encoding='utf-8').read(), {str(page)!r}, 'exec'))"
        run([sys.executable, "-c", start], tmp_path)


def test_examples_are_found():
    text = (
        "```sh\npip install .\nrtmask live\nsox a - | \\\n rtmask process - b\n```\n\n```python\nx = 1\n```\n"
    )
    assert [line.split() for line in commands_of(text)] == [
        ["sox", "a", "-", "|", "rtmask", "process", "-", "b"]
    ]
    assert script_of(text).splitlines().index("x = 1") == text.splitlines().index("x = 1")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
