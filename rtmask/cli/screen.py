"""The live screen: levels, the scrolling mask, and the keys."""

import logging
import math
import time
from collections import deque
from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from rtmask.cli.controls import Controls
from rtmask.cli.keys import keyboard
from rtmask.dsp.bands import BAND_CENTRES_HZ
from rtmask.dsp.frame import BANDS
from rtmask.live.ring import Ring
from rtmask.live.session import Session

COLUMN_SECONDS = 0.04
COLUMNS_PER_DRAWING = 2
METER_SECONDS = 0.15
METER_FLOOR_DB = -70
LABEL_WIDTH = 8
WIDEST = 160
SHADES = "    ░▒▓█"  # Blank up to the threshold.


class Screen:
    def __init__(self, session: Session) -> None:
        self._session, self._relay, self._engine = session, session.relay, session.relay.engine
        self.controls = Controls(session.relay, session.notices)
        self._columns: deque[NDArray[np.floating]] = deque([np.zeros(BANDS, np.float32)] * WIDEST, WIDEST)
        self.notices: list[str] = []

    def sample(self) -> None:
        """Add the mask's newest frame as a column, scaled so that the threshold lies at 0.5."""
        self._columns.append(
            np.interp(self._engine.band_probability, (0, self._engine.threshold, 1), (0, 0.5, 1))
        )
        while not self._session.notices.empty():
            self.notices.append(self._session.notices.get())

    def draw(self, console: Console) -> Group:
        width = max(20, min(console.width, WIDEST) - LABEL_WIDTH - 1)
        voice = self._engine.voice_probability
        above = [
            *(Text(line, "dim") for line in self._session.device_lines),
            self._level("in", self._relay.dry, width),
            self._level("out", self._relay.heard, width),
            _meter("speech", voice, f"{100 * voice:.0f} %", width, "cyan"),
        ]
        below = [self._status(), Text(), *self._keys()]
        for notice in self.notices[-1:]:
            below += Text(notice, "bold yellow").wrap(console, width + LABEL_WIDTH)
        lines = [*above, *self._mask(width, console.height - len(above) - len(below)), *below]
        for line in lines:
            line.no_wrap, line.overflow = True, "crop"
        return Group(*lines)

    def _level(self, label: str, ring: Ring, width: int) -> Text:
        peak = float(np.abs(ring.latest(round(METER_SECONDS * self._relay.rate))).max())
        decibels = max(20 * math.log10(peak) if peak > 0 else -math.inf, METER_FLOOR_DB)
        pinned = peak > 0.99 * (1 if label == "in" else self._relay.limiter["ceiling"])
        reading = f"{decibels:.0f} dB" if decibels > METER_FLOOR_DB else "silent"
        return _meter(label, 1 - decibels / METER_FLOOR_DB, reading, width, "red" if pinned else "green")

    def _mask(self, width: int, most_rows: int) -> list[Text]:
        """High bands on top. Bands share a row where the terminal is short."""
        picture, lines = np.array(self._columns)[-width:].T, []
        groups = np.array_split(np.arange(BANDS), max(1, min(most_rows, BANDS)))
        for row, bands in enumerate(reversed(groups)):
            shades = np.minimum(picture[bands].mean(axis=0) * len(SHADES), len(SHADES) - 1).astype(int)
            label = f"{BAND_CENTRES_HZ[bands].mean() / 1000:.1f} kHz" if row % 3 == 0 else ""
            lines.append(
                Text.assemble(
                    (f"{label:>{LABEL_WIDTH - 1}}│", "dim"), ("".join(SHADES[s] for s in shades), "cyan")
                )
            )
        return lines

    def _status(self) -> Text:
        session, dropouts = self._session, self._session.keeper.dropouts
        minutes, seconds = divmod(session.heard_frames // self._relay.rate, 60)
        return Text.assemble(
            f"{minutes}:{seconds:02}".rjust(LABEL_WIDTH - 1),
            f" {session.delays}",
            f"   CPU {100 * session.keeper.streams.cpu_load:.1f} %   ",
            (f"dropouts {dropouts}", "red" if dropouts else ""),
        )

    def _keys(self) -> list[Text]:
        controls, muted = self.controls, self._relay.limiter["muted"]
        estimator = f"{controls.estimator}..." if controls.loading else self._engine.model.estimator.name
        rows = [
            [
                _key("↑↓", "volume", f"{self._relay.gain_db:+.0f} dB"),
                _key("←→", "attenuation", f"{controls.attenuation_db:.0f} dB"),
                _key("b", "bypass", "ON" if controls.bypassed else "off", alert=controls.bypassed),
                _key("m", "mute", "ON" if muted else "off", alert=muted),
            ],
            [
                _key("s", "mask", "binary" if self._engine.binary else "soft"),
                _key("e", "estimator", estimator),
                _key("q", "quit", ""),
            ],
        ]
        for row in rows:
            for key, key_width in zip(row, (20, 24, 17), strict=False):
                key.align("left", key_width)
        return [Text.assemble(*row) for row in rows]


def _meter(label: str, fraction: float, reading: str, width: int, colour: str) -> Text:
    length = width - len(" -70 dB")
    filled = round(length * min(fraction, 1))
    bar = ("━" * filled, colour), ("─" * (length - filled), "bright_black")
    return Text.assemble(f"{label:>{LABEL_WIDTH - 1}} ", *bar, f"{reading:>7}")


def _key(key: str, name: str, value: str, *, alert: bool = False) -> Text:
    return Text.assemble((f" {key} ", "reverse"), f" {name} ", (value, "bold red" if alert else "bold"))


def frames(session: Session) -> Generator[None, None, None]:
    """Draw the screen and obey the keys, until this is closed. Yields after each drawing."""
    screen, console = Screen(session), Console()
    logging.getLogger("rtmask").setLevel(logging.WARNING)  # The screen shows that an estimator is loading.
    try:
        with keyboard() as read_keys, Live(console=console, auto_refresh=False, screen=True) as live:
            while True:
                for _ in range(COLUMNS_PER_DRAWING):
                    until = time.monotonic() + COLUMN_SECONDS
                    while (seconds := until - time.monotonic()) > 0:
                        for key in map(str.lower, read_keys(seconds)):
                            if key == "q":
                                return
                            screen.controls.press(key)
                    screen.sample()
                live.update(screen.draw(console), refresh=True)
                yield
    finally:
        if screen.controls.loading:
            screen.notices.append(f"Finishing the compilation of {screen.controls.estimator}.")
        for notice in screen.notices:  # They stay in the terminal when the screen has gone.
            session.notices.put(notice)
