"""How long the devices' buffer should be, going by dropouts and by how late the callbacks have been."""

import math
import statistics

# ALSA makes four blocks of a buffer, and PipeWire's cycles are powers of two at 48 kHz, from 64 frames up.
SIZES_MS = tuple(4 * (64 << doublings) / 48 for doublings in range(6))
FIXED_MS = 32  # Where streams cannot be replaced while they run.

# Lateness, as shares of the buffer.
MARGIN_SHARE = 0.5  # The ring's margin.
NEAR_MISS_SHARE = 0.4
SAFE_SHARE = 0.3
BLOCK_SHARE = 0.25

MOST_GROWTH = 4  # At one dropout. A single long stall should not cost a long echo.
CALM_SECONDS, LONGEST_CALM_SECONDS = 35, 1120
REGRET_SECONDS = 240  # To need a size again this soon shows that the calm was not worth trusting.
TRIAL_SECONDS = 10
RHYTHM_SECONDS, RHYTHM_SLACK_MS = 5, 0.5


class BufferChoice:
    """A size is kept until nothing has called for it for `CALM_SECONDS`."""

    def __init__(self, least_ms: float) -> None:
        self._needed_until = dict.fromkeys(SIZES_MS, -math.inf) | {least_ms: math.inf}
        self._least_ms, self._wary_seconds = least_ms, CALM_SECONDS
        self._last_ms, self._shortened_at = least_ms, -math.inf
        self.skips_cycles = False  # PipeWire drops a block that is a block late, and tells no one.
        self._worst_ms: dict[int, float] = {}  # The lateness in each of the last seconds.

    def advise(self, now: float, buffer_ms: float, lateness_ms: float, dropped: bool) -> float:
        """The size to have, given what has happened at this one since the last call."""
        rhythm_ms = self._rhythm_ms(now, buffer_ms, lateness_ms)
        if self.skips_cycles:
            lateness_ms += max(lateness_ms - rhythm_ms, 0) * (MARGIN_SHARE / BLOCK_SHARE - 1)
        if buffer_ms < self._last_ms:
            self._shortened_at = now
        needed_ms, self._last_ms = lateness_ms / SAFE_SHARE, buffer_ms
        is_unexplained = dropped and needed_ms <= buffer_ms  # The device itself cannot keep up.
        if dropped:
            needed_ms = max(2 * buffer_ms, min(needed_ms, MOST_GROWTH * buffer_ms))
        elif (self.skips_cycles or buffer_ms > self._least_ms) and lateness_ms > NEAR_MISS_SHARE * buffer_ms:
            needed_ms = 2 * buffer_ms  # The computer has shown itself to be busy, so this is a warning.
        else:
            needed_ms = min(needed_ms, buffer_ms) if lateness_ms > rhythm_ms + RHYTHM_SLACK_MS else 0
        self._need(needed_ms, now + CALM_SECONDS)
        if needed_ms > buffer_ms and (is_unexplained or now < self._shortened_at + REGRET_SECONDS):
            self.reject(now, buffer_ms)
        return max(size_ms for size_ms, until in self._needed_until.items() if until > now)

    def reject(self, now: float, buffer_ms: float) -> None:
        """This size has failed where it seemed safe. Each time, the next one up is kept twice as long."""
        self._wary_seconds, self._shortened_at = min(2 * self._wary_seconds, LONGEST_CALM_SECONDS), -math.inf
        self._need(2 * buffer_ms, now + self._wary_seconds)

    def _need(self, needed_ms: float, until: float) -> None:
        size_ms = next((size_ms for size_ms in SIZES_MS if size_ms >= needed_ms), SIZES_MS[-1])
        self._needed_until[size_ms] = max(self._needed_until[size_ms], until)

    def _rhythm_ms(self, now: float, buffer_ms: float, lateness_ms: float) -> float:
        """Calls come up to a block late all the time if a server's cycle is not the block's.

        That shrinks with the buffer, so it is no reason to keep it. If it is load, a trial meets it.
        """
        second = int(now)
        self._worst_ms = {
            key: worst for key, worst in self._worst_ms.items() if key > second - RHYTHM_SECONDS
        }
        self._worst_ms[second] = max(self._worst_ms.get(second, 0), lateness_ms)
        return min(statistics.median(self._worst_ms.values()), BLOCK_SHARE * buffer_ms)
