"""What a reader asks of a classifier before agreeing to use it."""

from rarecast._render import numbers
from rarecast._render.blocks import Point, Tone
from rarecast._render.lookup import Lookup
from rarecast._thresholds.rules import Rule, parse_rule

_WIDE = 0.1
_FLAWS = {
    "calibration-drift": "they do not match what happens here",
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
_PROMISES: dict[str, tuple[str, Tone]] = {
    "promise-holds": ("Yes, the rule's limit holds on these rows.", "good"),
    "promise-unclear": ("These rows can neither confirm the rule's limit nor refute it.", "plain"),
    "promise-broken": ("No, these rows miss the rule's limit by more than chance.", "caution"),
}


def classifier_points(results: Lookup) -> list[Point]:
    """Answer each question that these results can."""
    asked = (_threshold, _alerts, _promise, cost_point, _trust, _ranking)
    return [point for ask in asked if (point := ask(results))]


def _threshold(results: Lookup) -> Point:
    threshold, rule = results.evidence.thresholds.get(results.lead), results.evidence.threshold_rule
    if threshold is None:
        when = "When letting it pass is expected to cost more than flagging it"
    elif any(finding.code == "hard-labels" for finding in results.lead_findings()):
        when, rule = "When its predicted label is the event's", None
    else:
        when = f"When it scores {numbers.cut(threshold)} or more"
    aim = _aim(parse_rule(rule)) if rule and rule[0].isalpha() else ""
    return Point("When is a case flagged?", f"{when}{aim}.")


def _alerts(results: Lookup) -> Point:
    question = "How good are the alerts?"
    precision, recall = results.value("precision"), results.value("recall")
    if precision is None or recall is None:
        lack = "No case here is flagged." if precision is None else "There are no events here."
        return Point(question, lack, "caution")
    text = (
        f"{results.shown('precision')} are real{_doubt(results, 'precision')}, and they catch "
        f"{results.shown('recall')} of the events{_doubt(results, 'recall')}."
    )
    return Point(question, text, "plain" if recall else "caution")


def _doubt(results: Lookup, metric: str) -> str:
    """Give a rate's interval where it is wide enough to change a decision."""
    found = results.estimate(metric)
    if found.lower is None or found.upper is None or found.upper - found.lower < _WIDE:
        return ""
    return f" (perhaps {found.lower:.0%} to {found.upper:.0%})"


def _promise(results: Lookup) -> Point | None:
    question = "Is the promise kept?"
    for finding in results.evidence.findings:
        if finding.code in _PROMISES:
            return Point(question, *_PROMISES[finding.code])
    return None


def _aim(rule: Rule) -> str:
    if rule.costs:
        false_alarm, miss = (f'"{c}"' if isinstance(c, str) else f"{c:,.10g}" for c in rule.costs)
        return f", given that a false alarm costs {false_alarm} and a miss {miss}"
    return f", chosen {_AIMS[rule.name].format(share=f'{rule.value * 100:g}%', rule=rule)}"


def cost_point(results: Lookup) -> Point | None:
    """Say what the errors cost, where the rule gives costs."""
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
    if "calibration-imprecise" in codes:
        return Point(question, f"Roughly: they are off by no more than chance allows. {level}")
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
