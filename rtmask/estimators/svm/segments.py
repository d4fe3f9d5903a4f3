"""Han & Wang's segments without the future: a running vote among neighbouring channels that move alike."""

from rtmask.dsp.frame import BANDS, PADDED_BANDS
from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Floats, Record, layout

VOTE_MEMORY = 0.8
VOTING_AGE = 3

# For each band, the sums of the run that it was in at the last step. The age is 0 outside every run.
SEGMENTS = layout(passed=("f4", PADDED_BANDS), whole=("f4", PADDED_BANDS), age=("i4", PADDED_BANDS))


@kernel
def vote_in_segments(
    runs: Record, similarity: Floats, threshold: float, energy: Floats, presence: Floats
) -> None:
    """Where units above 0.5 hold over half of a segment's energy so far, raise the others just past 0.5.

    A run is the bands that `similarity[c]`, of band c with band c + 1, links. It continues the oldest run
    that it overlaps.
    """
    first = 0
    for last in range(BANDS):
        if last < BANDS - 1 and similarity[last] > threshold:
            continue
        oldest, passed, whole = first, 0.0, 0.0
        for c in range(first, last + 1):
            oldest = c if runs.age[c] > runs.age[oldest] else oldest
            passed, whole = passed + (energy[c] if presence[c] > 0.5 else 0), whole + energy[c]
        age = min(runs.age[oldest] + 1, VOTING_AGE) if last > first else 0
        if age > 1:
            passed, whole = (
                passed + VOTE_MEMORY * runs.passed[oldest],
                whole + VOTE_MEMORY * runs.whole[oldest],
            )
        passed = passed if passed > 1e-6 * whole else 0  # It would decay into the denormals.
        for c in range(first, last + 1):
            runs.passed[c], runs.whole[c], runs.age[c] = passed, whole, age
            if age == VOTING_AGE and passed > whole / 2 and energy[c] > 0:
                presence[c] = max(presence[c], 0.51)
        first = last + 1
