"""Whether new rows still look like those that a model was trained on.

A change is reported when it is both large and beyond chance: the first keeps a long file from
raising alarms over trifles, the second a short one from raising them over luck.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from msgspec import Struct, structs

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.finding import Finding
from rarecast._drift.bins import Bins, choose_bins, number_bins
from rarecast._drift.statistics import Histograms, rate_change, shift, spill
from rarecast._features.inputs import Schema
from rarecast._metrics.scores import Scored

DRIFT_CODES = ("column-drift", "score-drift", "alert-rate-drift")
_MOST_TALLIED = 2048  # rows of a batch; enough to see any shift that counts as large
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_FEWEST_JUDGED = 5
_MOST_DESCRIBED = 5
_CHECK = "Once these rows have labels, evaluate the model on them."


class ScoreSummary(Struct, frozen=True, eq=False):
    """What the model made of the held-out rows."""

    histogram: Histograms
    mean: float
    flag_rate: float | None  # None where it depends on costs that were not kept


class DriftReference(Struct, frozen=True, eq=False):
    """Bins and their shares in the training data. It holds no rows.

    Weighted data has two of each summary, as new rows may be drawn like the table's rows or like
    the population that those stand for. A change must show against both.
    """

    column_bins: tuple[Bins, ...]
    columns: tuple[Histograms, ...]
    score_bins: Bins
    scores: tuple[ScoreSummary, ...]
    by_class: tuple[Histograms, ...] = ()  # the columns of the non-events, then of the events


@dataclass(frozen=True)
class DriftCounts:
    """Totals over new rows. Tallies add."""

    columns: Histograms
    scores: Histograms
    probability: float
    flagged: int
    rows: int

    def __add__(self, other: "DriftCounts") -> "DriftCounts":
        return DriftCounts(*(value + getattr(other, name) for name, value in vars(self).items()))


def build_reference(
    schema: Schema,
    matrix: Floats,
    probability: Floats,
    flagged: Bools,
    event: Bools,
    weight: Floats | None = None,
    group: Ints | None = None,
) -> DriftReference:
    """Summarise a uniform sample of the training rows, with their held-out probabilities."""
    # Bins look fuller than they are on the rows that chose them, so other rows are counted.
    chooses = np.random.default_rng(0).permutation(len(matrix)) < len(matrix) // 3
    bins = tuple(choose_bins(source, matrix[chooses, i]) for i, source in enumerate(schema.inputs))
    weightings = [np.ones(len(matrix))] if weight is None else [np.ones(len(matrix)), weight]
    columns = [Histograms.of(bins, matrix[~chooses].T, w[~chooses]) for w in weightings]
    worth = math.inf
    if group is not None:
        # A group may move as one row. Half of their number allows for the new rows' groups too.
        sizes = np.unique(group, return_counts=True)[1]
        worth = float(sizes.sum() ** 2 / (sizes @ sizes) / 2)
    scores = _summarise(Scored(probability, flagged, weight), flagged, worth)
    classes = [~chooses & ~event, ~chooses & event]
    by_class = tuple(Histograms.of(bins, matrix[rows].T, weightings[-1][rows]) for rows in classes)
    return DriftReference(
        bins,
        tuple(each.worth_at_most(worth) for each in columns if each.weight),
        *scores,
        by_class if all(each.weight for each in by_class) else (),
    )


def at_event_rate(profile: DriftReference, rate: float) -> DriftReference:
    """Return the profile whose population has the same two classes, mixed at another rate."""
    if not profile.by_class:
        return profile
    (others, events), table = profile.by_class, profile.columns[0]
    mixed = others.scaled_to(1 - rate) + events.scaled_to(rate)
    return structs.replace(profile, columns=(table, mixed.worth_at_most(table.rows)))


def rescored(
    profile: DriftReference, probabilities: Scored, flagged: Bools | None
) -> DriftReference:
    """Return the profile of the same model under another calibration or threshold."""
    score_bins, scores = _summarise(probabilities, flagged, profile.scores[0].histogram.rows)
    return structs.replace(profile, score_bins=score_bins, scores=scores)


def _summarise(
    scored: Scored, flagged: Bools | None, worth: float
) -> tuple[Bins, tuple[ScoreSummary, ...]]:
    sample = np.random.default_rng(0).choice(scored.score, 2000, p=scored.counts / scored.rows)
    bins = number_bins("probability", sample)
    unweighted = structs.replace(scored, weight=None, weight_squared=None)
    return bins, tuple(
        ScoreSummary(
            Histograms.of(
                (bins,), rows.score[None], rows.weights, rows.squared_weights
            ).worth_at_most(worth),
            float(np.average(rows.score, weights=rows.weights)),
            None if flagged is None else float(np.average(flagged, weights=rows.weights)),
        )
        for rows in ([scored] if scored.weight is None else [unweighted, scored])
        if rows.weights.any()
    )


def drift_counts(
    profile: DriftReference, matrix: Floats, probability: Floats, flagged: Bools
) -> DriftCounts:
    """Count a batch. The histograms of a long one come from a fixed, evenly spread sample."""
    rows = len(matrix)
    sample = np.arange(min(rows, _MOST_TALLIED))
    if rows > _MOST_TALLIED:  # an irrational stride cannot fall in step with a cycle in the rows
        sample = np.sort((sample * _GOLDEN_RATIO % 1 * rows).astype(np.int64))
    weight = np.full(len(sample), rows / max(len(sample), 1))
    return DriftCounts(
        Histograms.of(profile.column_bins, matrix[sample].T, weight),
        Histograms.of((profile.score_bins,), probability[None, sample], weight),
        float(probability.sum()),
        int(np.count_nonzero(flagged)),
        rows,
    )


def drift_findings(profile: DriftReference, drift_counts: DriftCounts) -> list[Finding]:
    """Warn of the columns, the scores and the alert rate, where they have moved."""
    if drift_counts.rows < _FEWEST_JUDGED:
        return []
    moved = {
        bins.name: _agreed(shift(old, drift_counts.columns, i, bins) for old in profile.columns)
        for i, bins in enumerate(profile.column_bins)
    }
    findings = _column_findings({name: how for name, how in moved.items() if how})

    def change(what: str, old: ScoreSummary, rate: float | None, total: float) -> str:
        if rate is None:
            return ""
        return rate_change(
            what, rate, old.histogram.rows, total / drift_counts.rows, drift_counts.rows
        )

    # Held-out scores come from single bags, so the model's own are narrower without any drift.
    if how := _agreed(
        change("the mean probability", old, old.mean, drift_counts.probability)
        or spill(old.histogram, drift_counts.scores, profile.score_bins)
        for old in profile.scores
    ):
        findings.append(
            Finding("score-drift", "warning", f"The scores have moved: {how}. {_CHECK}")
        )
    if how := _agreed(
        change("the share of rows flagged", old, old.flag_rate, drift_counts.flagged)
        for old in profile.scores
    ):
        message = f"The alert rate has moved: {how}. {_CHECK}"
        findings.append(Finding("alert-rate-drift", "warning", message))
    return findings


def _agreed(descriptions: Iterable[str]) -> str:
    """Return the last description of a change, if every reference gave one."""
    found = list(descriptions)
    return found[-1] if found and all(found) else ""


def _column_findings(moved: dict[str, str]) -> list[Finding]:
    if not moved:
        return []
    names = list(moved)
    told = [f'In "{name}", {moved[name]}.' for name in names[:_MOST_DESCRIBED]]
    if others := ", ".join(f'"{name}"' for name in names[_MOST_DESCRIBED:]):
        told.append(f"Also moved: {others}.")
    count = "A column has" if len(names) == 1 else f"{len(names)} columns have"
    message = (
        f"{count} moved since training. {' '.join(told)} Look for a changed unit, spelling or "
        "source; if the change is real, train again."
    )
    return [Finding("column-drift", "warning", message)]
