"""What a monitoring report opens with: what to do, what changed, when, and what it costs."""

from collections.abc import Sequence

from rarecast._assessment.monitored import PeriodBasis
from rarecast._core.text import plural
from rarecast._evaluation.results import ChangeKind, DetectedChange, Remedy
from rarecast._render.content import numbers
from rarecast._render.content.blocks import Answer, Figure, Point, Tone
from rarecast._render.content.monitoring.periods import MonitoredPeriods

_ACTIONS: dict[Remedy, str] = {
    "mend the feed": "Mend the feed",
    "train again": "Train again",
    "retune": "Retune the model",
    "check the labels": "Check the labels",
    "watch": "Keep watching",
}
_FAULTS: dict[ChangeKind, str] = {
    "feed": "{columns} {has} looked broken",
    "rows": "few rows have arrived",
    "expected floor": "the model is expected to have missed its promised floor",
    "ranking": "the model has been worse at telling events from the rest",
    "level": "the probabilities have not matched the event rate",
    "slope": "the probabilities have been off",
    "floor": "the promised floor has been missed",
    "column": "{columns} {has} been unlike the training data",
    "alerts": "the number of alerts has been unusual",
    "scores": "the scores have been unusual",
}
# The words for each reason that the checks can give: on the whole, and for a question of labels.
_HEADLINES = {
    "recovered": "Nothing seems wrong now, but something changed {when}.",
    "few events": "No change shows so far, but only more labels can tell whether the model still "
    "works.",
    "chosen cases": "No change shows, but the latest labels are of chosen cases, not of all.",
    "like guessing": "Nothing has changed, but the model does not clearly tell events from the "
    "rest.",
    "holds so far": "The model works as it did, as far as the labels go: they end before {until}.",
    "holds": "The model works as it did. There is nothing to do.",
}
_REPLIES: dict[str, tuple[str, Tone]] = {
    "changed": ("No. {When}, {detail}.", "caution"),
    "recovered": ("Yes again, but not always. {When}, {detail}.", "caution"),
    "expected to fail": (
        "Perhaps not, going by the expected figures. {When}, {detail}.",
        "caution",
    ),
    "no labels": ("That is not known. There are no labels yet.", "plain"),
    "seen rows": ("That is not known. The model has already seen the labelled rows.", "plain"),
    "chosen cases": ("That is not known. Only chosen cases have labels.", "plain"),
    "few events": ("That is not known. Too few events have labels.", "plain"),
    "like guessing": ("Not clearly: it does about as well as guessing.", "caution"),
    "ranking fell": ("Not {when}, when the ranking fell.", "caution"),
    "holds so far": ("Yes, as far as the labels up to the {last} can show.", "good"),
    "holds": ("Yes, as far as the labels can show.", "good"),
}
_QUESTIONS_OF_LABELS = {
    "ranking": "Does it still tell events from the rest?",
    "calibration": "Are the probabilities still true?",
    "promise": "Is the promise kept?",
}
_MAX_NAMED = 3


def monitoring_answer(periods: MonitoredPeriods) -> Answer:
    """Answer the questions of the model's owner."""
    points = [_inputs(periods), _alerts(periods)]
    points += (_of_labels(periods, name) for name in _QUESTIONS_OF_LABELS if name in periods.checks)
    points += filter(None, [_cost(periods)])
    return Answer(_subject(periods), _headline(periods), points, *_latest(periods))


def _subject(periods: MonitoredPeriods) -> str:
    evidence, count = periods.evidence, len(periods.indices)
    length = f" of {periods.every}" if periods.noun == "period" and periods.every != "0" else ""
    text = (
        f"{plural(evidence.rows, 'row')} in {plural(count, periods.noun)}{length} from "
        f"{periods.start(0)}."
    )
    if share := periods.total(periods.indices, "observed", "rows") / evidence.rows:
        known = "All have labels" if share == 1 else f"{numbers.percent(share)} have labels"
        text += f" {known}, with {plural(evidence.events or 0, 'event')}."
    else:
        text += " None has a label yet."
    return text + (f' The model is "{evidence.model_file}".' if evidence.model_file else "")


def _headline(periods: MonitoredPeriods) -> str:
    check, changes = periods.checks["works"], periods.monitoring.changes
    if first := check.change:
        columns = {change.column for change in periods.changes(first.kind) if change.ongoing}
        others = f" and {plural(len(columns) - 1, 'other column')}" if len(columns) > 1 else ""
        fault = _FAULTS[first.kind].format(
            columns=f'"{first.column}"{others}', has="have" if others else "has"
        )
        firsts = (
            c.first for c in periods.changes(first.kind) if c.ongoing and c.column == first.column
        )
        start = periods.start(min(firsts))
        return f"{_ACTIONS[first.remedy]}: since {start}, {fault}."
    is_cut_short = check.reason == "holds so far"
    until = periods.start(int(check.figures["last period"]) + 1) if is_cut_short else ""
    return _HEADLINES[check.reason].format(when=changes and _when(periods, changes), until=until)


def _latest(periods: MonitoredPeriods) -> tuple[list[Figure], str]:
    """Return the counts of the latest whole period: observed if all its labels are in."""
    filled = [i for i in periods.indices if periods.periods[i].rows]
    index = next((i for i in reversed(filled) if not periods.periods[i].partial), filled[-1])
    basis: PeriodBasis = "observed" if periods.labelled_share(index) == 1 else "expected"
    titles = {
        "alerts": "alerts",
        "tp": "events caught",
        "fp": "false alarms",
        "fn": "events missed",
    }
    values = {metric: periods.estimate(index, basis, metric).estimate for metric in titles}
    figures = [
        Figure(
            numbers.rough_count(value),
            titles[metric] + (", expected" if basis == "expected" and metric != "alerts" else ""),
        )
        for metric, value in values.items()
        if value is not None
    ]
    caption = f"In the {periods.noun} from {periods.start(index)}"
    if basis == "expected" and len(figures) > 1:
        caption += ", whose labels are not all in"
        if index in periods.changed("feed", "ranking", "level", "slope"):
            caption += ". After the change below, do not rely on what is expected"
    return figures, caption


def _inputs(periods: MonitoredPeriods) -> Point:
    question, outcome = "Are the columns as they were?", periods.checks["columns"].outcome
    if outcome == "yes":
        return Point(question, "Yes. None has moved far, or beyond chance.", "good")
    if outcome == "cannot tell":
        return Point(
            question, "That is not known: the model keeps no profile of its training rows."
        )
    sentences = []
    kinds: dict[ChangeKind, str] = {"feed": "looked broken", "column": "drifted"}
    for kind, verb in kinds.items():
        changes = periods.changes(kind)
        names = list(dict.fromkeys(change.column for change in changes))
        for name in names[:_MAX_NAMED]:
            latest = max(
                (change for change in changes if change.column == name), key=lambda c: c.last
            )
            sentences.append(f'"{name}" {verb} {_when(periods, [latest])}.')
        if others := names[_MAX_NAMED:]:
            sentences.append(f"So did {plural(len(others), 'other column')}.")
    return Point(question, " ".join(["No.", *sentences]), "caution")


def _alerts(periods: MonitoredPeriods) -> Point:
    filled = [i for i in periods.indices if periods.periods[i].rows]
    whole = [i for i in filled if not periods.periods[i].partial] or filled
    counts = [periods.total([i], "expected", "alerts") for i in whole]
    fewest, most = numbers.count(min(counts)), numbers.count(max(counts))
    text = f"{most if fewest == most else f'From {fewest} to {most}'} a {periods.noun}."
    question = "How many alerts are there?"
    if changes := periods.changes("rows"):
        return Point(question, f"{text} Few rows arrived {_when(periods, changes[:1])}.", "caution")
    if changes := periods.changes("alerts", "scores"):
        change = changes[0]
        when = _when(periods, [change])
        return Point(question, f"{text} {_opening(when)}, {change.detail}.", "caution")
    return Point(question, text)


def _of_labels(periods: MonitoredPeriods, name: str) -> Point:
    """Word the answer to a question that only labels can settle."""
    check, words = periods.checks[name], {}
    if check.change:
        when = _when(periods, [check.change])
        words = {"when": when, "When": _opening(when), "detail": check.change.detail}
    elif check.outcome == "yes":
        words = {"last": f"{periods.noun} from {periods.start(int(check.figures['last period']))}"}
    reply, tone = _REPLIES[check.reason]
    return Point(_QUESTIONS_OF_LABELS[name], reply.format_map(words), tone)


def _cost(periods: MonitoredPeriods) -> Point | None:
    """Set the periods of the most urgent change beside those before any change."""
    if not periods.monitoring.changes:
        return None
    change, question = periods.monitoring.changes[0], "What does the change cost?"
    if change.kind == "rows":
        return None
    during = range(change.first, change.last + 1)
    basis: PeriodBasis = "observed" if _whole(periods, during) else "expected"
    if basis == "expected" and change.kind == "feed":
        text = "Only the labels can tell, as expected figures are wrong while a feed is broken."
        return Point(question, text)
    serious = periods.changed("feed", "ranking", "level", "slope", "floor")
    before = [i for i in range(periods.monitoring.seen, change.first) if i not in serious]
    if not (now := _results(periods, during, basis)):
        return None
    source = ", going by the expected figures" if basis == "expected" else ""
    text = f"{_opening(_when(periods, [change]))}{source}, {now}."
    if earlier := _results(periods, before, basis):
        text += f" Before that, {earlier}."
    elif tested := {estimate.metric: estimate.estimate for estimate in periods.monitoring.training}:
        recall, precision = (
            numbers.metric_value(m, tested.get(m)) for m in ("recall", "precision")
        )
        text += f" When the model was tested, those were {recall} and {precision}."
    return Point(question, text)


def _whole(periods: MonitoredPeriods, indices: Sequence[int]) -> list[int]:
    """Keep the periods whose labelled rows stand for all their rows."""
    return sorted(set(indices) & set(periods.labelled) - set(periods.monitoring.selected))


def _results(periods: MonitoredPeriods, indices: Sequence[int], basis: PeriodBasis) -> str:
    indices = _whole(periods, indices) if basis == "observed" else indices
    tp, fp, fn, cost, rows = (
        periods.total(indices, basis, m) for m in ("tp", "fp", "fn", "cost", "rows")
    )
    if not tp + fn:
        return ""
    text = f"{numbers.percent(tp / (tp + fn))} of the events were caught"
    text += f" and {numbers.percent(tp / (tp + fp))} of the alerts were real" if tp + fp else ""
    return text + (
        f", and errors cost {numbers.amount(1000 * cost / rows)} for every 1,000 rows"
        if cost
        else ""
    )


def _opening(words: str) -> str:
    return words[0].upper() + words[1:]


def _when(periods: MonitoredPeriods, changes: Sequence[DetectedChange]) -> str:
    first, last = min(change.first for change in changes), max(change.last for change in changes)
    if any(change.ongoing for change in changes):
        return f"from {periods.start(first)} on"
    if first == last:
        return f"in the {periods.noun} from {periods.start(first)}"
    return f"in the {periods.noun}s from {periods.start(first)} to {periods.start(last)}"
