"""Whether new rows still look like those that a model was trained on.

A change is reported when it is both large and beyond chance: the first keeps a long file from
raising alarms over trifles, the second a short one from raising them over luck.
"""

import math

import numpy as np
from msgspec import Struct, structs

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.findings import Finding
from rarecast._features.bins import BINS, Bins, choose_bins, number_bins
from rarecast._features.contrast import Contrast, Tally
from rarecast._features.schema import Schema

__all__ = ["Profile", "Tally", "build_profile", "drift_findings", "tally"]

_MOST_TALLIED = 2048  # rows of a batch; enough to see any shift that counts as large
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_FEWEST_JUDGED = 5
_LARGE_SHIFT = 0.3  # about so many standard deviations; or a share going from 50% to 65%
_LARGE_SCORE_SHIFT = 0.6  # held-out scores come from single bags, and spread more than the model's
_MOST_DESCRIBED = 5
_CHECK = "Once these rows have labels, evaluate the model on them."


class Profile(Struct, frozen=True, eq=False):
    """Bins and their shares in the training data. It holds no rows.

    With weights there are two references, as new rows may be drawn like the table's rows or like
    the population that they stand for.
    """

    bins: tuple[Bins, ...]
    references: tuple[Tally, ...]


def build_profile(
    schema: Schema,
    matrix: Floats,
    probability: Floats,
    flagged: Bools,
    weight: Floats | None = None,
) -> Profile:
    """Summarise a uniform sample of the training rows, with their held-out probabilities."""
    # Bins that are counted on the rows that chose them look fuller than they are.
    choosing = np.random.default_rng(0).permutation(len(matrix)) < len(matrix) / 3
    bins = (
        *(choose_bins(source, matrix[choosing, i]) for i, source in enumerate(schema.inputs)),
        number_bins("probability", probability[choosing]),
    )
    rows = np.flatnonzero(~choosing)
    weightings = [np.ones(len(rows))]
    if weight is not None and weight[rows].any():
        weightings.append(weight[rows])
    return Profile(
        bins, tuple(_count(bins, matrix, probability, flagged, rows, w) for w in weightings)
    )


def tally(profile: Profile, matrix: Floats, probability: Floats, flagged: Bools) -> Tally:
    """Count a batch. Columns are counted on a fixed, evenly spread sample of a long one."""
    rows = np.arange(min(len(matrix), _MOST_TALLIED))
    if len(matrix) > _MOST_TALLIED:  # an irrational stride cannot fall in step with a cycle
        rows = np.sort((rows * _GOLDEN_RATIO % 1 * len(matrix)).astype(np.int64))
    weight = np.full(len(rows), len(matrix) / max(len(rows), 1))
    sampled = _count(profile.bins, matrix, probability, flagged, rows, weight)
    # Alerts are too rare for a sample, and cheap to count in full.
    return structs.replace(
        sampled,
        probability=float(probability.sum()),
        flagged=float(np.count_nonzero(flagged)),
        rows=len(matrix),
    )


def _count(
    bins: tuple[Bins, ...],
    matrix: Floats,
    probability: Floats,
    flagged: Bools,
    rows: Ints,
    weight: Floats,
) -> Tally:
    columns = [*matrix[rows].T[: len(bins) - 1], probability[rows]]
    counts = [np.bincount(b.place(c), weight, BINS) for b, c in zip(bins, columns, strict=True)]
    totals = (weight @ probability[rows], weight @ flagged[rows], weight.sum(), weight @ weight)
    return Tally(np.concatenate(counts).astype(np.float64), *map(float, totals), len(rows))


def drift_findings(profile: Profile, tally: Tally) -> list[Finding]:
    """Warn of the columns, the scores and the alert rate, where they have moved."""
    if tally.effective_rows < _FEWEST_JUDGED:
        return []
    *columns, scores = profile.bins
    contrasts = [Contrast(reference, tally) for reference in profile.references]
    moved = {
        bins.name: shifts[-1]
        for index, bins in enumerate(columns)
        if all(shifts := [each.shift(index, bins, _LARGE_SHIFT) for each in contrasts])
    }
    findings = [_column_finding(moved)] if moved else []
    means = [each.mean_probability() for each in contrasts]
    spreads = [each.shift(len(columns), scores, _LARGE_SCORE_SHIFT) for each in contrasts]
    if all(means) or all(spreads):
        message = f"The scores have moved: {means[-1] or spreads[-1]}. {_CHECK}"
        findings.append(Finding("score-drift", "warning", message))
    if all(rates := [each.alert_rate() for each in contrasts]):
        message = f"The alert rate has moved: {rates[-1]}. {_CHECK}"
        findings.append(Finding("alert-rate-drift", "warning", message))
    return findings


def _column_finding(moved: dict[str, str]) -> Finding:
    names = list(moved)
    told = [f'In "{name}", {moved[name]}.' for name in names[:_MOST_DESCRIBED]]
    if others := ", ".join(f'"{name}"' for name in names[_MOST_DESCRIBED:]):
        told.append(f"Also moved: {others}.")
    count = "A column has" if len(names) == 1 else f"{len(names)} columns have"
    remedy = "Look for a changed unit, spelling or source; if the change is real, train again."
    return Finding("column-drift", "warning", f"{count} moved. {' '.join(told)} {remedy}")
