"""What a monitoring report opens with: what to do, what changed, when, and what it costs."""

from collections.abc import Sequence
from itertools import groupby

from rarecast._assessment.checks import CheckResult
from rarecast._assessment.monitored import FAULTS_OF, PeriodBasis
from rarecast._core.text import plural
from rarecast._evaluation.results import ChangeKind, DetectedChange, Remedy
from rarecast._render.content import numbers
from rarecast._render.content.at_risk import at_risk_point
from rarecast._render.content.blocks import Answer, Figure, Point, Tone
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.monitoring.periods import SERIOUS, MonitoredPeriods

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
    "no alerts": "the alerts have stopped",
    "column": "{columns} {has} been unlike the training data",
    "alerts": "the number of alerts has been unusual",
    "scores": "the scores have been unusual",
}
# The words for each reason that the checks can give: on the whole, and for a question of labels.
_NOT_SHOWN = "No change shows so far, but only more labels can tell whether the model still works."
_HEADLINES = {
    "chosen cases": "No change shows, but the latest labels are of chosen cases, not of all.",
    "like guessing": "Nothing has changed, but the model does not clearly tell events from the "
    "rest.",
    "no floor": "No change shows, but the model could never promise the floor that was asked for.",
    "counts off": "Check the counts, or retune the model: its rates do not match the events.",
    "holds so far": "The model works as it did, as far as the labels go: they end before {until}.",
    "holds": "The model works as it did. There is nothing to do.",
}
_REPLIES: dict[str, tuple[str, Tone]] = {
    "changed": ("No. {faults}", "caution"),
    "ended": ("No. {faults} The labels since then do not yet show that it holds again.", "caution"),
    "recovered": ("No, not throughout. {faults} It held again {latest}.", "caution"),
    "expected to fail": (
        "Perhaps not, going by the expected figures. {When}, {detail}.",
        "caution",
    ),
    "no alerts": ("That is not known. {When}, the alerts had stopped.", "caution"),
    "no floor": ("None was made: the training rows supported no floor.", "plain"),
    "no labels": ("That is not known. There are no labels yet.", "plain"),
    "seen rows": ("That is not known. The model has already seen the labelled rows.", "plain"),
    "chosen cases": ("That is not known. Only chosen cases have labels.", "plain"),
    "labels missing": ("That is not known. Too many rows have no label.", "plain"),
    "empty": ("That shows nothing here: flagging every case would keep it.", "caution"),
    "few events": ("That is not known. Too few events have labels.", "plain"),
    "not shown": ("That is not known. {Where}, the labels do not rule out a large fault.", "plain"),
    "like guessing": ("Not clearly: it does about as well as guessing.", "caution"),
    "holds so far": ("Yes, as far as the labels go, and most lately {latest}.", "good"),
    "holds": ("Yes, on the whole and {latest}.", "good"),
}
_OF_COLUMNS: dict[str, tuple[str, Tone]] = {
    "no profile": ("That is not known: the model keeps no profile of its training rows.", "plain"),
    "seen rows": ("That is not known. The model was trained or tuned on these rows.", "plain"),
    "few rows": ("That is not known. The latest rows are too few to rule out a move.", "plain"),
    "holds": ("Yes. None has moved far.", "good"),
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
    points += filter(None, [at_risk_point(Lookup(periods.evidence)), _cost(periods)])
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
    reason, changes = periods.checks["works"].reason, periods.monitoring.changes
    if reason == "ended":
        return f"Nothing seems wrong now, but something changed {periods.when(*changes)}."
    if reason == "changed":
        # Each remedy is named once, with its gravest change. Watching is named only if it is all.
        gravest = {c.remedy: c for c in reversed(changes) if c.ongoing and c.remedy != "watch"}
        named = sorted(gravest.values(), key=changes.index) or [changes[0]]
        return " ".join(_what_to_do(periods, change) for change in named)
    is_cut_short = reason == "holds so far"
    until = periods.start(periods.monitoring.measured[0].last + 1) if is_cut_short else ""
    return _HEADLINES.get(reason, _NOT_SHOWN).format(until=until)


def _what_to_do(periods: MonitoredPeriods, change: DetectedChange) -> str:
    alike = [c for c in periods.changes(change.kind) if c.ongoing and c.remedy == change.remedy]
    columns = {c.column for c in alike}
    others = f" and {plural(len(columns) - 1, 'other column')}" if len(columns) > 1 else ""
    fault = _FAULTS[change.kind].format(
        columns=f'"{change.column}"{others}', has="have" if others else "has"
    )
    return (
        f"{_ACTIONS[change.remedy]}: since {periods.start(min(c.first for c in alike))}, {fault}."
    )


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
    elif (section := periods.evidence.at_risk) and section.censored_share:
        caption += ". Censored rows make these estimates, which need not add up"
    return figures, caption


def _inputs(periods: MonitoredPeriods) -> Point:
    question, check = "Are the columns as they were?", periods.checks["columns"]
    if check.outcome != "no":
        return Point(question, *_OF_COLUMNS[check.reason])
    sentences = []
    kinds: dict[ChangeKind, str] = {"feed": "looked broken", "column": "drifted"}
    for kind, verb in kinds.items():
        changes = periods.changes(kind)
        names = list(dict.fromkeys(change.column for change in changes))
        for name in names[:_MAX_NAMED]:
            when = periods.when(*(change for change in changes if change.column == name))
            sentences.append(f'"{name}" {verb} {when}.')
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
        return Point(question, f"{text} Few rows arrived {periods.when(*changes)}.", "caution")
    if changes := periods.changes("no alerts"):
        return Point(question, f"{text} They had stopped {periods.when(*changes)}.", "caution")
    if changes := periods.changes("alerts") or periods.changes("scores"):
        return Point(question, f"{text} {_in_turn(periods, changes)}", "caution")
    return Point(question, text)


def _of_labels(periods: MonitoredPeriods, name: str) -> Point:
    """Word the answer to a question that only labels can settle."""
    check = periods.checks[name]
    reply, tone = _REPLIES[check.reason]
    text = reply.format(
        faults=_in_turn(periods, periods.changes(*FAULTS_OF[name])), **_places(periods, check)
    )
    weaker = periods.evidence.decisions.fallback_rules.get("model")
    if name == "promise" and weaker and check.outcome == "yes":
        text += f" The promise is {weaker}, as the training rows supported no more."
    return Point(_QUESTIONS_OF_LABELS[name], text, tone)


def _places(periods: MonitoredPeriods, check: CheckResult) -> dict[str, str]:
    """Name the periods that an answer rests on."""
    if check.change:
        return {"When": _opening(periods.when(check.change)), "detail": check.change.detail}
    if check.figures:
        first, last = (int(check.figures[end]) for end in ("first", "last"))
        return {"Where": _opening(periods.during(first, last))}
    measured = periods.monitoring.measured
    return {"latest": periods.during(measured[0].first, measured[0].last)} if measured else {}


def _in_turn(periods: MonitoredPeriods, changes: Sequence[DetectedChange]) -> str:
    """Describe the latest changes in the order of time, with those of the same periods together."""
    details: dict[str, list[str]] = {}
    for change in sorted(changes, key=lambda change: (change.ongoing, change.first)):
        details.setdefault(periods.when(change), []).append(change.detail)
    sentences = [f"{_opening(when)}, {', and '.join(seen)}." for when, seen in details.items()]
    if earlier := sentences[:-_MAX_NAMED]:
        sentences.append(f"It also happened {plural(len(earlier), 'time')} before.")
    return " ".join(sentences[len(earlier) :])


def _cost(periods: MonitoredPeriods) -> Point | None:
    """Set the periods of each change, until the next began, beside those before any change."""
    reported = periods.monitoring.changes
    # What a broken feed does to the results is part of that change.
    own = [c for c in reported if c.kind == "feed" or c.remedy != "mend the feed"]
    changes = [change for change in own if change.kind in SERIOUS] or list(reported[:1])
    if not changes or changes[0].kind == "rows":
        return None

    def latest_start(index: int) -> int | None:
        return max((c.first for c in changes if c.first <= index <= c.last), default=None)

    spells = [
        list(run) for start, run in groupby(periods.indices, latest_start) if start is not None
    ]
    question = "What does the change cost?" if len(spells) == 1 else "What do the changes cost?"
    observed = [spell for spell in spells if _whole(periods, spell)]
    basis: PeriodBasis = "observed" if observed else "expected"
    if basis == "expected" and periods.changes("feed"):
        text = "Only the labels can tell, as expected figures are wrong while a feed is broken."
        return Point(question, text)
    source = ", going by the expected figures" if basis == "expected" else ""
    sentences = [
        f"{_opening(periods.during(spell[0], spell[-1]))}{source}, {results}."
        for spell in (observed or spells)[-_MAX_NAMED:]
        if (results := _results(periods, spell, basis))
    ]
    if not sentences:
        return None
    if earlier := _results(periods, range(periods.monitoring.seen, spells[0][0]), basis):
        sentences.append(f"Before any change, {earlier}.")
    elif tested := {estimate.metric: estimate.estimate for estimate in periods.monitoring.training}:
        recall, precision = (
            numbers.metric_value(m, tested.get(m)) for m in ("recall", "precision")
        )
        sentences.append(f"When the model was tested, those were {recall} and {precision}.")
    return Point(question, " ".join(sentences))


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
    noun = "the actions" if periods.rule and periods.rule.actions else "errors"
    return text + (
        f", and {noun} cost {numbers.amount(1000 * cost / rows)} for every 1,000 rows"
        if cost
        else ""
    )


def _opening(words: str) -> str:
    return words[0].upper() + words[1:]
