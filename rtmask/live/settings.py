"""How to listen, as opposed to how to mask. Light to import."""

from dataclasses import dataclass
from pathlib import Path

LOWEST_GAIN_DB, HIGHEST_GAIN_DB = -60, 40
LOWEST_CEILING_DB = -60
SHORTEST_BUFFER_MS, LONGEST_BUFFER_MS = 1, 200


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What `live` and `play` share.

    output: a device's index or part of its name. Default: the system's.
    gain_db: the volume.
    ceiling_db: the limiter holds every sample under this, relative to full scale.
    buffer_ms: how much audio a device holds, and so how late a callback may be. Default: it adapts.
    record: a file for what is heard. It replaces an existing one only with `force`.
    """

    output: str | None = None
    gain_db: float = 0.0
    ceiling_db: float = -1.0
    buffer_ms: float | None = None
    record: Path | None = None
    force: bool = False

    def __post_init__(self) -> None:
        for name, value, lowest, highest, unit in (
            ("gain", self.gain_db, LOWEST_GAIN_DB, HIGHEST_GAIN_DB, "dB"),
            ("ceiling", self.ceiling_db, LOWEST_CEILING_DB, 0, "dB"),
            ("buffer", self.buffer_ms, SHORTEST_BUFFER_MS, LONGEST_BUFFER_MS, "ms"),
        ):
            if value is not None and not lowest <= value <= highest:
                raise ValueError(f"the {name} must be from {lowest} to {highest} {unit}, not {value:g}")
