"""Whether late labels leave validation enough events to calibrate on."""

import numpy as np

from rarecast._core.arrays import Ints
from rarecast._core.finding import Finding
from rarecast._core.text import plural
from rarecast._core.time.duration import length_in_words, time_in_words
from rarecast._dataset.split import Split
from rarecast._findings.labels import VALIDATED_TOO_YOUNG
from rarecast._rows.maturity import Maturity
from rarecast._rows.targets import Targets

# Rows by whose age less than this share is reported, on average, need this many events.
_YOUNG, _MIN_EVENTS = 0.6, 150


def young_fold_findings(
    rows: Targets, fold_ids: Ints, split: Split, maturity: Maturity | None, place: str
) -> list[Finding]:
    """Refuse a table in which only a few young events are left once the first reports have come.

    The validated rows set the level of the probabilities. If they are young, that level is their
    count of events over a small share, and the errors of both multiply.
    """
    if not (maturity and maturity.delays):
        return []
    assert rows.time is not None
    times = rows.time[rows.event & np.isin(fold_ids, split.validated)]
    judged = int(maturity.judging().counts(times).sum())
    if judged >= _MIN_EVENTS or maturity.reported(times).mean() >= _YOUNG:
        return []
    half, most = maturity.delays.age_at(np.array([0.5, 0.99])).tolist()
    return [
        VALIDATED_TOO_YOUNG(
            place=place,
            delay=length_in_words(half + maturity.delays.wait, maturity.time),
            start=time_in_words(float(split.time_cuts[0]), maturity.time),
            events=plural(judged, "event"),
            final=time_in_words(maturity.today - most, maturity.time),
        )
    ]
