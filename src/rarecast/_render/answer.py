"""The plain words that a report opens with."""

from rarecast._evaluation.evidence import Evidence
from rarecast._render import numbers
from rarecast._render.blocks import Answer, Figure, Point
from rarecast._render.contrast import models_headline, recipes_answer
from rarecast._render.lookup import Lookup
from rarecast._thresholds.rules import Rule, parse_rule

_FEWEST_EVENTS_SHOWN = 1
_WIDE = 0.1
_FLAWS = {
    "calibration-drift": "they no longer match what happens",
    "probabilities-too-high": "they are too high",
    "probabilities-too-low": "they are too low",
    "calibration-slope": "the risks do not differ as they say",
    "worse-than-constant": "the plain event rate would do better",
    "auc-below-half": "they run the wrong way",
    "certain-and-wrong": "some claim certainty and are wrong",
}
_AIMS = {
    "f1": "for the best F1",
    "fbeta": "for the best F{rule.value:g}",
    "mcc": "for the best Matthews correlation",
    "youden": "for the best balanced accuracy",
    "accuracy": "for the best accuracy",
    "min_precision": "to aim at a precision of {share} or more",
    "min_recall": "to aim at a recall of {share} or more",
    "max_fpr": "to flag at most {share} of the non-events",
    "max_flag_rate": "to flag at most {share} of the cases",
}
_ROWS = {
    "given": "rows",
    "test": "test rows that training never saw",
    "out-of-fold": "training rows, each scored out of fold",
}


def answer(results: Lookup) -> Answer:
    """Say what the results mean for someone who has to decide."""
    subject, several = _subject(results.evidence), len(results.models) > 1
    figures: list[Figure] = []
    caption = ""
    if results.evidence.task == "regression":
        headline, points = _regression(results)
    else:
        headline, figures, caption = _per_thousand(results)
        found = (_threshold(results), _cost(results), _trust(results), _ranking(results))
        points = [point for point in found if point]
    if not several:
        return Answer(subject, headline, points, figures, caption)
    caption = f'{caption}, with "{results.lead}"' if caption else ""
    lead = Point(f'What does "{results.lead}" do?', headline)
    if results.compares_recipes:
        headline, points = recipes_answer(results)
        cost = [point for point in [_cost(results)] if point]
        return Answer(subject, headline, [*points, lead, *cost], figures, caption)
    return Answer(subject, models_headline(results), [lead, *points], figures, caption)


def _subject(evidence: Evidence) -> str:
    rows = f"Measured on {evidence.rows:,} {_ROWS[evidence.basis]}"
    if evidence.events is None:
        return f"{rows}."
    target = evidence.origin.get("target", "the label")
    label = f' (where {target} is "{evidence.classes.positive}")' if evidence.classes else ""
    return f"{rows}, with {numbers.plural(evidence.events, 'event')}{label}."


def _per_thousand(results: Lookup) -> tuple[str, list[Figure], str]:
    tp, fp, fn, _ = results.counts()
    total, base = sum(results.counts()), 1000
    while 0 < (tp + fn) / total * base < _FEWEST_EVENTS_SHOWN:
        base *= 10
    shares = [cases / total * base for cases in (tp, fp, fn)]
    # Rounded before they are added, so that the parts shown make the totals shown.
    fewest = 0 if shares[0] + shares[2] >= 30 else 1
    places = next((n for n in range(fewest, 3) if all(round(s, n) for s in shares if s)), 3)
    tp, fp, fn = (round(share, places) for share in shares)
    flagged, caught, false_alarms, missed, events = (
        f"{cases:,.{places}f}".removesuffix(".0") for cases in (tp + fp, tp, fp, fn, tp + fn)
    )
    headline = (
        f"Of every {base:,} cases, {flagged} {'is' if flagged == '1' else 'are'} flagged. "
        f"That catches {caught} of the {events} events and misses {missed}."
    )
    figures = [
        Figure(flagged, "flagged"),
        Figure(caught, "events caught"),
        Figure(false_alarms, "false alarms"),
        Figure(missed, "events missed"),
    ]
    return headline, figures, f"Of every {base:,} cases"


def _threshold(results: Lookup) -> Point:
    evidence, question = results.evidence, "When is a case flagged?"
    threshold, rule = evidence.thresholds.get(results.lead), evidence.threshold_rule
    if threshold is None:
        when = "When letting it pass is expected to cost more than flagging it"
    else:
        when = f"When it scores {numbers.cut(threshold)} or more"
    named = _aim(parse_rule(rule)) if rule and rule[0].isalpha() else ""
    precision, recall = results.value("precision"), results.value("recall")
    if precision is None or recall is None:
        outcome = "No case here is flagged." if precision is None else "There are no events here."
        return Point(question, f"{when}{named}. {outcome}", "caution")
    real, caught = _with_doubt(results, "precision"), _with_doubt(results, "recall")
    outcome = f"Then {real} of the alerts are real and {caught} of the events are caught."
    return Point(question, f"{when}{named}. {outcome}", "plain" if recall else "caution")


def _with_doubt(results: Lookup, metric: str) -> str:
    """Show a rate, with its interval where that is wide enough to change a decision."""
    found = results.estimate(metric)
    if found.lower is None or found.upper is None or found.upper - found.lower < _WIDE:
        return results.shown(metric)
    return f"{results.shown(metric)} (perhaps {found.lower:.0%} to {found.upper:.0%})"


def _aim(rule: Rule) -> str:
    if rule.costs:
        false_alarm, miss = (f'"{c}"' if isinstance(c, str) else f"{c:,.10g}" for c in rule.costs)
        return f", given that a false alarm costs {false_alarm} and a miss {miss}"
    return f", chosen {_AIMS[rule.name].format(share=f'{rule.value * 100:g}%', rule=rule)}"


def _cost(results: Lookup) -> Point | None:
    totals = {c.policy: c.total for c in results.evidence.costs if c.model == results.lead}
    if not totals:
        return None
    ours, nothing, everything = (
        numbers.amount(totals[policy] / sum(results.counts()) * 1000)
        for policy in ("rule", "flag_nothing", "flag_everything")
    )
    saves = totals["rule"] < min(totals["flag_nothing"], totals["flag_everything"])
    text = (
        f"{ours} for every 1,000 cases, against {nothing} for flagging nothing and "
        f"{everything} for flagging everything."
    )
    return Point("What do the errors cost?", text, "good" if saves else "caution")


def _trust(results: Lookup) -> Point:
    question = "Can the probabilities be trusted?"
    if results.value("mean_probability") is None:
        return Point(question, "These predictions are not probabilities.")
    level = (
        f"They average {results.shown('mean_probability')}, and "
        f"{results.shown('event_rate')} of the cases are events."
    )
    codes = {finding.code for finding in results.lead_findings()}
    if flaws := [flaw for code, flaw in _FLAWS.items() if code in codes]:
        return Point(question, f"No: {flaws[0]}. {level}", "caution")
    if codes & {"few-events", "one-class"}:
        return Point(question, f"There is too little here to tell. {level}", "caution")
    return Point(question, f"Yes, as far as these rows can show. {level}", "good")


def _ranking(results: Lookup) -> Point | None:
    auc = results.estimate("roc_auc")
    if auc.estimate is None:
        return None
    question = "Does it tell events from the rest?"
    text = f"An event outscores a non-event {auc.estimate:.0%} of the time; guessing gives 50%."
    if auc.lower is not None and auc.lower > 0.5:
        return Point(question, f"Yes. {text}", "good")
    backwards = auc.upper is not None and auc.upper < 0.5
    return Point(
        question, f"{'It ranks them backwards' if backwards else 'Not clearly'}. {text}", "caution"
    )


def _regression(results: Lookup) -> tuple[str, list[Point]]:
    headline = (
        f"Predictions are off by {results.shown('mae')} on average, and half of them by "
        f"{results.shown('median_absolute_error')} or less."
    )
    points = []
    if results.value("wape") is not None:
        text = f"Together the errors come to {results.shown('wape')} of the actual total."
        points.append(Point("How large is that?", text))
    if (r2 := results.value("r2")) is not None:
        explained = f"Yes. They explain {numbers.percent(r2)} of the variance."
        text = explained if r2 > 0 else f"No. R² is {results.shown('r2')}, and the mean gets 0."
        points.append(
            Point("Do they beat guessing the mean?", text, "good" if r2 > 0 else "caution")
        )
    bias = results.estimate("bias")
    if bias.estimate is not None and bias.lower is not None and bias.upper is not None:
        side = f"{numbers.number(abs(bias.estimate))} too {'high' if bias.estimate > 0 else 'low'}"
        if bias.lower <= 0 <= bias.upper:
            text = f"Not clearly. Their mean error, {results.shown('bias')}, may be chance."
            points.append(Point("Do they lean one way?", text, "good"))
        else:
            points.append(Point("Do they lean one way?", f"Yes, {side} on average.", "caution"))
    return headline, points
