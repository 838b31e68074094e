"""What a monitoring report opens with: what to do, what changed, when, and what it costs."""

from collections.abc import Sequence

from rarecast._core.text import plural
from rarecast._evaluation.results import ChangeKind, DetectedChange, Remedy
from rarecast._render.content import numbers
from rarecast._render.content.blocks import Answer, Figure, Point
from rarecast._render.content.monitoring.periods import MonitoredPeriods, PeriodBasis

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
_MAX_NAMED = 3


def monitoring_answer(periods: MonitoredPeriods) -> Answer:
    """Answer the questions of the model's owner."""
    points = [
        _inputs(periods),
        _alerts(periods),
        _of_labels(periods, "Does it still tell events from the rest?", "ranking"),
        _of_labels(periods, "Are the probabilities still true?", "level", "slope"),
    ]
    if periods.rule and periods.rule.is_floor:
        points.append(_of_labels(periods, "Is the promise kept?", "floor", "expected floor"))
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
    changes = periods.monitoring.changes
    if changes and (first := changes[0]).ongoing:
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
    if changes:
        when = _when(periods, changes)
        return f"Nothing seems wrong now, but something changed {when}."
    if not periods.judged("ranking"):
        return (
            "No change shows so far, but only more labels can tell whether the model still works."
        )
    if periods.labelled[-1] in periods.monitoring.selected:
        return "No change shows, but the latest labels are of chosen cases, not of all."
    if not _ranks(periods):
        return "Nothing has changed, but the model does not clearly tell events from the rest."
    if periods.labelled[-1] < periods.indices[-1]:
        until = periods.start(periods.labelled[-1] + 1)
        return f"The model works as it did, as far as the labels go: they end before {until}."
    return "The model works as it did. There is nothing to do."


def _ranks(periods: MonitoredPeriods) -> bool:
    roc_auc = periods.evidence.find("roc_auc")
    # Among chosen cases, such as alerts, even a good model tells little apart.
    return bool(periods.monitoring.selected or (roc_auc and (roc_auc.lower or 0) > 0.5))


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
    question = "Are the columns as they were?"
    if not periods.monitoring.drift:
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
    if sentences:
        return Point(question, " ".join(["No.", *sentences]), "caution")
    return Point(question, "Yes. None has moved far, or beyond chance.", "good")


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


def _of_labels(periods: MonitoredPeriods, question: str, *kinds: ChangeKind) -> Point:
    """Answer a question that only labels can."""
    if changes := periods.changes(*kinds):
        latest = max(changes, key=lambda change: change.last)
        verdict = "No" if latest.ongoing else "Yes again, but not always"
        verdict = (
            "Perhaps not, going by the expected figures"
            if latest.kind == "expected floor"
            else verdict
        )
        text = f"{verdict}. {_opening(_when(periods, [latest]))}, {latest.detail}."
        return Point(question, text, "caution")
    if not (judged := periods.judged(kinds[0])):
        return Point(question, f"That is not known. {_lack(periods)}.")
    if "ranking" in kinds and not _ranks(periods):
        return Point(question, "Not clearly: it does about as well as guessing.", "caution")
    if "level" in kinds and (decay := periods.changes("ranking")):
        return Point(
            question, f"Not {_when(periods, decay[:1])}, when the ranking fell.", "caution"
        )
    last = judged[-1]
    until = ""
    if last < periods.indices[-1]:
        until = f" up to the {periods.noun} from {periods.start(last)}"
    return Point(question, f"Yes, as far as the labels{until} can show.", "good")


def _lack(periods: MonitoredPeriods) -> str:
    if not periods.labelled:
        return "There are no labels yet"
    if periods.labelled[-1] < periods.monitoring.seen:
        return "The model has already seen the labelled rows"
    return (
        "Only chosen cases have labels"
        if periods.judged("ranking") and periods.monitoring.selected
        else "Too few events have labels"
    )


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
