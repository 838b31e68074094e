"""Curves as frames, and the few thousand condensed entries that they are drawn from.

The first column is ``model``. Rates are weighted, ``rows`` and ``events`` are unweighted counts,
and an undefined value is null. The other columns are:

roc
    threshold, fpr, tpr. From (0, 0) at an infinite threshold to (1, 1).
precision_recall
    threshold, recall, precision. The threshold falls.
thresholds
    threshold, then every metric at the threshold, from tp to lift. The threshold falls.
reliability
    kind, predicted (x), observed (y), lower, upper, rows, events. Kind "isotonic" is the CORP
    curve; its bounds are the band around the diagonal in which a calibrated model's curve would
    lie, and it has no counts. Kind "bin" is a quantile bin; its bounds are those of ``observed``.
histogram
    lower, upper, rows, events, share (of the weight). Bins of probability are even in log-odds and
    common to all models; the outermost reach 0 or 1 only if some score is that extreme.
gain
    threshold, flag_rate, recall, lift. From (0, 0) at an infinite threshold.
bands
    band (1 is the riskiest), then the fields of `RiskBand`.
net_benefit
    threshold, net_benefit, flag_everything. The threshold rises; flagging nothing scores 0.
importance
    feature, importance (the mean absolute effect on the log-odds). Largest first.
delays
    age (in days, or in the unit of a numeric time), reported (the share of the events by then).
counts_by_risk, counts_by_exposure
    band, lowest, highest (rate or exposure), rows, exposure, expected, observed,
    expected_over_observed, lower, upper.
incidence
    band (1 is the riskiest), threshold, time, predicted, observed (cumulative incidence).
actual
    predicted, actual. For up to 5,000 rows.
residuals
    predicted, residual (actual minus predicted). For the same rows.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Floats
from rarecast._core.errors import UsageError, check_choice
from rarecast._core.forks import require_polars_threads
from rarecast._core.odds import sigmoid
from rarecast._core.time.duration import DAY
from rarecast._evaluation.at_risk.frames import CURVE_FIELDS, at_risk_frame
from rarecast._evaluation.bands import risk_bands
from rarecast._evaluation.reliability import reliability
from rarecast._evaluation.results import Evidence, RiskBand
from rarecast._metrics.confusion import FORMULAS
from rarecast._metrics.probability import why_not_probabilities
from rarecast._metrics.scores import Scored, sweep
from rarecast._metrics.statistic import NO_EVENTS, NO_NON_EVENTS

_MAX_BINS = 40
_OF_DECISIONS = ("precision_recall", "thresholds", "gain", "net_benefit", "roc")

_MAX_EXACT_SCORES = 4_000

# Condensing never merges across these thresholds, so the curves drawn at them are exact.
PROBABILITY_GRID = sigmoid(np.arange(-320, 321) / 20)
NET_BENEFIT_GRID = np.concatenate(
    [[0], *(np.arange(1, 10) / 10**k for k in range(7, 2, -1)), np.arange(1, 100) / 100]
)


def curve(evidence: Evidence, name: str) -> pl.DataFrame:
    """Return the points of a curve, for every model that has it."""
    check_choice("The curve's name", name, CURVES)
    require_polars_threads("Drawing a curve")
    reasons = {model: _why_unavailable(evidence, model, name) for model in _models(evidence)}
    frames = [
        _BUILDERS[name](evidence, model).select(pl.lit(model).alias("model"), pl.all())
        for model, reason in reasons.items()
        if reason is None
    ]
    if not frames:
        raise UsageError(
            f"There is no {name} curve: {next(iter(reasons.values()), 'there is no model')}. "
            f"This report has: {', '.join(available_curves(evidence))}."
        )
    return pl.concat(frames).fill_nan(None)


def available_curves(evidence: Evidence) -> tuple[str, ...]:
    """Return the names that `curve` accepts for this evidence."""
    models = _models(evidence)
    return tuple(n for n in CURVES if any(_why_unavailable(evidence, m, n) is None for m in models))


def _models(evidence: Evidence) -> list[str]:
    return [*evidence.curves.scored, *evidence.curves.pairs]


def _why_unavailable(evidence: Evidence, model: str, name: str) -> str | None:
    if (name in ("actual", "residuals")) != (evidence.task == "regression"):
        return f"this is a report on {evidence.task}"
    if evidence.task == "regression":
        return None
    scored = evidence.curves.scored[model]
    if name == "importance":
        is_known = evidence.explanation.importance and model == _models(evidence)[0]
        return None if is_known else "only the report of a trained model has one"
    if field := CURVE_FIELDS.get(name):
        is_main = model == ("default" if evidence.contrast.fit_seconds else _models(evidence)[0])
        has_curve = is_main and evidence.at_risk and getattr(evidence.at_risk, field)
        return (
            None
            if has_curve
            else f"it needs {'a duration' if name == 'incidence' else 'an exposure'}"
        )
    if evidence.labelling.hidden_share and name in _OF_DECISIONS:
        return "some outcomes are hidden"
    if name == "delays":
        has_curve = evidence.labelling.delays and model == _models(evidence)[0]
        return None if has_curve else "the labels have no times"
    if name in ("reliability", "net_benefit"):
        return why_not_probabilities(scored.score)
    if name in ("roc", "precision_recall", "gain") and not scored.event.any():
        return NO_EVENTS
    return NO_NON_EVENTS if name == "roc" and scored.event.all() else None


def _metrics_by_threshold(evidence: Evidence, model: str) -> pl.DataFrame:
    swept = sweep(evidence.curves.scored[model])
    tp, fp = np.append(0, swept.tp), np.append(0, swept.fp)
    with np.errstate(divide="ignore", invalid="ignore"):
        metrics = {name: f(tp, fp, fp[-1] - fp, tp[-1] - tp) for name, f in FORMULAS.items()}
    return pl.DataFrame({"threshold": np.append(np.inf, swept.threshold), **metrics})


def _roc(evidence: Evidence, model: str) -> pl.DataFrame:
    fpr = pl.col("fp") / pl.col("fp").last()
    return _metrics_by_threshold(evidence, model).select("threshold", fpr=fpr, tpr="recall")


def _thresholds(evidence: Evidence, model: str) -> pl.DataFrame:
    return _metrics_by_threshold(evidence, model)[1:]


def _precision_recall(evidence: Evidence, model: str) -> pl.DataFrame:
    return _thresholds(evidence, model).select("threshold", "recall", "precision")


def _gain(evidence: Evidence, model: str) -> pl.DataFrame:
    return _metrics_by_threshold(evidence, model).select("threshold", "flag_rate", "recall", "lift")


def _reliability(evidence: Evidence, model: str) -> pl.DataFrame:
    scored = evidence.curves.scored[model]
    means = evidence.curves.mean_scores.get(model, scored.score)
    return reliability(scored, means, evidence.confidence_level)


def _bands(evidence: Evidence, model: str) -> pl.DataFrame:
    scored = evidence.curves.scored[model]
    # A report of an earlier release has only the condensed entries.
    bands = evidence.curves.bands.get(model) or risk_bands(
        scored, evidence.curves.mean_scores.get(model, scored.score), evidence.confidence_level
    )
    schema = {
        name: pl.Int64 if name in ("rows", "events") else pl.Float64
        for name in RiskBand.__struct_fields__
    }
    frame = pl.DataFrame([structs.astuple(band) for band in bands], schema, orient="row")
    return frame.select(pl.int_range(1, pl.len() + 1).alias("band"), pl.all())


def _net_benefit(evidence: Evidence, model: str) -> pl.DataFrame:
    swept = sweep(evidence.curves.scored[model])
    total = swept.tp[-1] + swept.fp[-1]
    tp, fp = np.append(0, swept.tp) / total, np.append(0, swept.fp) / total
    # Steps of 0.01, and finer ones down to a tenth of the event rate.
    grid = NET_BENEFIT_GRID[(NET_BENEFIT_GRID == 0) | (min(tp[-1] / 10, 0.01) <= NET_BENEFIT_GRID)]
    reached, odds = (-swept.threshold).searchsorted(-grid, "right"), grid / (1 - grid)
    return pl.DataFrame(
        {
            "threshold": grid,
            "net_benefit": tp[reached] - fp[reached] * odds,
            "flag_everything": tp[-1] - fp[-1] * odds,
        }
    )


def _histogram(evidence: Evidence, model: str) -> pl.DataFrame:
    scored = evidence.curves.scored[model]
    is_probability = not why_not_probabilities(scored.score)
    edges = _probability_edges(evidence) if is_probability else score_grid(scored.score)
    index = edges[1:-1].searchsorted(scored.score, "right")
    rows, events, weight = (
        np.bincount(index, values, len(edges) - 1)
        for values in (scored.counts, scored.counts * scored.event, scored.weights)
    )
    return pl.DataFrame(
        {
            "lower": edges[:-1],
            "upper": edges[1:],
            "rows": rows.astype(np.int64),
            "events": events.astype(np.int64),
            "share": weight / weight.sum(),
        }
    )


def _probability_edges(evidence: Evidence) -> Floats:
    scores = [
        s.score for s in evidence.curves.scored.values() if not why_not_probabilities(s.score)
    ]
    grid = np.concatenate([[0], PROBABILITY_GRID, [1]])
    cells = grid[:-1].searchsorted(np.concatenate(scores), "right") - 1
    first, last = int(cells.min()), int(cells.max()) + 1
    step = -(-(last - first) // _MAX_BINS)
    return grid.take(np.arange(first, last + step, step), mode="clip")


def _importance(evidence: Evidence, model: str) -> pl.DataFrame:
    ranked = sorted(evidence.explanation.importance.items(), key=lambda item: -item[1])
    return pl.DataFrame(ranked, {"feature": pl.String, "importance": pl.Float64}, orient="row")


def _delays(evidence: Evidence, model: str) -> pl.DataFrame:
    delays, time = evidence.labelling.delays, evidence.labelling.time
    assert delays is not None
    unit = DAY if time and time.kind == "date" else 1.0
    return pl.DataFrame({"age": np.array(delays.ages) / unit, "reported": delays.shares})


def _at_risk(name: str, evidence: Evidence, model: str) -> pl.DataFrame:
    assert evidence.at_risk is not None
    return at_risk_frame(evidence.at_risk, name)


def _actual(evidence: Evidence, model: str) -> pl.DataFrame:
    pairs = evidence.curves.pairs[model]
    return pl.DataFrame({"predicted": pairs.predicted, "actual": pairs.actual})


def _residuals(evidence: Evidence, model: str) -> pl.DataFrame:
    residual = pl.col("actual") - pl.col("predicted")
    return _actual(evidence, model).select("predicted", residual=residual)


_BUILDERS: dict[str, Callable[[Evidence, str], pl.DataFrame]] = {
    "roc": _roc,
    "precision_recall": _precision_recall,
    "thresholds": _thresholds,
    "reliability": _reliability,
    "histogram": _histogram,
    "gain": _gain,
    "bands": _bands,
    "net_benefit": _net_benefit,
    "importance": _importance,
    "delays": _delays,
    **{name: partial(_at_risk, name) for name in CURVE_FIELDS},
    "actual": _actual,
    "residuals": _residuals,
}
CURVES = tuple(_BUILDERS)


def score_grid(score: Floats) -> Floats:
    """Return evenly spaced thresholds for scores that are not probabilities."""
    return np.linspace(score.min(), score.max(), 41)


def condense(ranked: Scored, threshold: float | None) -> tuple[Scored, Floats]:
    """Pool runs of neighbouring scores at each run's lowest; also return the runs' mean scores.

    The counts at or above every score that remains are unchanged, so each point of a curve is
    exact. Runs are shortest among the highest scores, where thresholds for rare events lie.
    """
    score, split = ranked.score, int(ranked.event.searchsorted(True))
    by_class = score[:split], score[split:]
    cuts = np.concatenate(
        [scores[:1] for scores in by_class] + [score[1:][score[1:] != score[:-1]]]
    )
    if len(cuts) > _MAX_EXACT_SCORES:
        grids = [PROBABILITY_GRID, NET_BENEFIT_GRID]
        if why_not_probabilities(score):
            grids = [score_grid(score)]
        chosen = np.array([] if threshold is None else [threshold])
        cuts = np.concatenate(
            [_spaced_scores(by_class[0], 300), _spaced_scores(by_class[1], 800), *grids, chosen]
        )
    cuts = np.unique(cuts)
    starts = np.unique([by_class[0].searchsorted(cuts), split + by_class[1].searchsorted(cuts)])
    starts = starts[starts < len(score)]
    run = cuts.searchsorted(score[starts], "right") - 1
    lowest = np.full(len(cuts), np.inf)
    np.minimum.at(lowest, run, score[starts])

    weights = ranked.weights
    weight, weighted = np.add.reduceat(weights, starts), ranked.weight is not None
    condensed = Scored(
        lowest[run],
        ranked.event[starts],
        weight if weighted else None,
        np.add.reduceat(ranked.squared_weights, starts) if weighted else None,
        np.add.reduceat(ranked.counts, starts),
    )
    means = np.add.reduceat(weights * score, starts) / weight
    # Clipping keeps rounding from moving the mean of equal scores.
    return condensed, means.clip(score[starts], score[np.append(starts[1:], len(score)) - 1])


def _spaced_scores(ascending: Floats, steps: int) -> Floats:
    """Pick scores at evenly spaced ranks, and at ranks that get closer towards the top."""
    if not len(ascending):
        return ascending
    last = len(ascending) - 1
    ranks = np.append(np.linspace(0, last, steps), last + 1 - np.geomspace(1, last + 1, 250))
    return ascending[ranks.round().astype(np.int64)]
