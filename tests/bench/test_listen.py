"""The listening page, opened from its file in headless Chromium."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import rtmask
from bench.listen.__main__ import main
from bench.peers import Peer
from tests.lab.helpers import write
from tests.signals import RATE, level_db, noisy

NAME = "<img src=x onerror=alert(1)><!--<script> $css & é.wav"  # With the folder "<", it holds "</script>".
CLIP = noisy(2)
LEVELS = "player.buffers.map((b) => 10 * Math.log10(b.getChannelData(0).reduce((sum, x) => sum + x * x, 0)))"


class Halver(Peer):
    def process(self, block):
        return block / 2

    delay = 0


class Absent(Peer):
    def __init__(self):
        raise ModuleNotFoundError


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("listen")
    write(folder / "clips/<" / f"script>{NAME}", CLIP)
    write(folder / "clips/wide.flac", noisy(1, 44100, 2), 44100)
    with pytest.MonkeyPatch.context() as patch:
        for module in ("bench.listen", "bench.systems"):
            patch.setattr(f"{module}.PEERS", {"Halver": Halver, "Absent": Absent})
        main([str(folder / "page.html"), str(folder / "clips")])
    return folder / "page.html"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser, written):
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", faults.append)
    page.on(
        "request",
        lambda request: request.url.startswith((written.as_uri(), "data:")) or faults.append(request),
    )
    page.goto(written.as_uri())
    page.wait_for_function("player.buffers.length")
    yield page
    page.close()
    assert faults == []


def wait_until_heard(page, index):
    page.wait_for_function(
        "(index) => player.voices.length && "
        "player.voices.every(({ level }, i) => Math.abs(level.gain.value - (i === index)) < 0.01)",
        arg=index,
    )


def test_each_button_plays_its_systems_sound_from_the_same_place(page):
    assert page.locator("#clip option").all_text_contents() == [f"clips/</script>{NAME}", "clips/wide.flac"]
    assert page.locator("#versions button").all_text_contents() == [
        "1Input",
        "2rtmask spp",
        "3rtmask net",
        "4Halver",
    ]
    levels = np.array(page.evaluate(LEVELS))
    ours = [level_db(rtmask.enhance(CLIP, RATE, estimator=name), CLIP) for name in ("spp", "net")]
    assert levels[1:] - levels[0] == pytest.approx([*ours, -6.02], abs=0.05)

    page.click("#play")
    wait_until_heard(page, 0)
    picture = page.get_attribute("#spectrogram", "src")
    page.evaluate("window.first = player.voices[0].source")
    page.keyboard.press("3")
    wait_until_heard(page, 2)
    assert page.evaluate("first === player.voices[0].source")
    assert page.get_attribute("#spectrogram", "src") != picture
    page.wait_for_function("document.getElementById('spectrogram').naturalHeight === 256")

    page.keyboard.press("Space")
    assert page.evaluate("player.voices.length") == 0
    page.click("#picture")
    assert page.evaluate("player.seconds") == pytest.approx(1, abs=0.01)
    page.select_option("#clip", index=1)
    page.wait_for_function("Math.abs(player.buffers[0]?.duration - 1) < 0.001")
    assert page.text_content("#versions [aria-pressed=true]") == "3rtmask net"


def test_a_blind_listener_who_prefers_the_louder_sound_ranks_the_systems_by_level(page):
    page.evaluate("clips.pop()")
    levels = page.evaluate(LEVELS)
    page.click("#to-blind")
    assert page.is_disabled("#votes [value=a]")
    page.click("#play")
    for _ in range(6):  # Each pair of the four versions.
        page.wait_for_function("player.buffers.length")
        assert not any(name in page.inner_text("main") for name in ("Input", "spp", "net", "Halver"))
        assert page.is_hidden("#spectrogram")
        assert page.is_disabled("#votes [value=a]")
        page.keyboard.press("2")
        a, b = page.evaluate(LEVELS)
        page.click(f"#votes [value={'a' if a > b else 'b'}]")
    page.reload()
    page.click("#to-blind")
    page.click("summary")
    names = np.array(["Input", "rtmask spp", "rtmask net", "Halver"])[np.argsort(levels)[::-1]]
    expected = [f"{name}\t{3 - i}\t0\t{i}\t{round(100 - i * 100 / 3)} %" for i, name in enumerate(names)]
    assert page.locator("#tally tr").all_inner_texts() == expected


def test_bad_input_is_named_and_nothing_is_replaced(written, tmp_path):
    def refusal(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        return ending.value.code

    write(silent := tmp_path / "silent.wav", np.zeros(RATE))
    assert "add --force" in refusal(written)
    assert "name an .html file" in refusal(silent, "--force")
    assert "is silent" in refusal(tmp_path / "page.html", silent)
    assert "missing.wav" in refusal(tmp_path / "page.html", tmp_path / "missing.wav")
    assert "estimator must be" in refusal(tmp_path / "page.html", "--systems", "magic")
    assert list(tmp_path.iterdir()) == [silent]
