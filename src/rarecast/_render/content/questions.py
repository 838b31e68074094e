"""The questions and answers about a classifier in a report's summary."""

from rarecast._render.content import numbers
from rarecast._render.content.blocks import Point
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.periods import variation_point
from rarecast._render.content.queue import when_queued
from rarecast._render.content.segments import segment_point
from rarecast._thresholds.rules import Rule, parse_rule

_WIDE = 0.1
_MIN_EVENTS = 10  # below this, only the exact interval of the event rate can be relied on
_FLAWS = {
    "calibration-drift": "they do not match what happens here",
    "probabilities-too-high": "they are too high",
    "probabilities-too-low": "they are too low",
    "calibration-slope": "the risks do not differ as they say",
    "worse-than-constant": "the plain event rate would do better",
    "auc-below-half": "they run the wrong way",
    "certain-and-wrong": "some claim certainty and are wrong",
}
_UNTESTED_FLAWS = {"worse-than-constant", "auc-below-half"}  # a few events can give these by chance
_AIMS = {
    "f1": "for the best F1",
    "fbeta": "for the best F{rule.value:g}",
    "mcc": "for the best Matthews correlation",
    "youden": "for the best balanced accuracy",
    "accuracy": "for the best accuracy",
    "min_precision": "to aim at {limit}",
    "min_recall": "to aim at {limit}",
    "max_fpr": "to flag at most {share} of the non-events",
    "max_flag_rate": "to flag at most {share} of the cases",
}
_LIMITS = {
    "min_precision": "a precision of {share} or more",
    "min_recall": "a recall of {share} or more",
    "max_fpr": "a false-positive rate of {share} or less",
}


def classifier_points(results: Lookup) -> list[Point]:
    """Answer each question that these results can answer."""
    asked = (
        flag_point,
        _refit,
        _alerts,
        variation_point,
        _promise,
        cost_point,
        _calibration,
        segment_point,
        _ranking,
    )
    return [point for ask in asked if (point := ask(results))]


def affirmed(results: Lookup, question: str, detail: str, yes: str = "Yes") -> Point:
    """Answer yes, with a caution if the model was trained or tuned on these rows."""
    if results.has_finding("seen-rows"):
        doubt = "It seems so, but rows that the model has already seen flatter it"
        return Point(question, f"{doubt}. {detail}", "caution")
    return Point(question, f"{yes}. {detail}", "good")


def _rules(results: Lookup) -> tuple[Rule | None, Rule | None]:
    """Return the rule in force, and the one asked for if the rows could not support that."""
    if fallback := results.evidence.fallback_rules.get(results.lead):
        return parse_rule(fallback), results.rule
    return results.rule, None


def flag_point(results: Lookup) -> Point:
    """Say when a case is flagged."""
    if results.queue:
        return Point("When is a case flagged?", when_queued(results.queue))
    threshold = results.evidence.saved_thresholds.get(results.lead)
    rule, abandoned = _rules(results)
    if threshold is None and rule and not rule.costs:
        when = "When it reaches the threshold of its period's model"
    elif threshold is None:
        when = "When letting it pass is expected to cost more than flagging it"
    elif results.has_finding("hard-labels"):
        when, rule = "When its predicted label is the event's", None
    else:
        when = f"When it scores {numbers.cut(threshold)} or more"
    aim = _aim(rule) if rule else ""
    instead = f", as {_limit(abandoned)} could not be promised" if abandoned else ""
    return Point("When is a case flagged?", f"{when}{aim}{instead}.")


def _refit(results: Lookup) -> Point | None:
    if not results.evidence.is_refitted:
        return None
    cut = results.evidence.thresholds[results.lead]
    text = "No, of one fitted in the same way without the test rows"
    text += "." if cut is None else f", whose threshold was {numbers.cut(cut)}."
    if results.has_finding("level-moved"):
        text += " The saved model is set to the latest event rate."
    return Point("Are these figures of the saved model?", text)


def _alerts(results: Lookup) -> Point | None:
    question = "How good are the alerts?"
    if results.value("tp") is None:
        return Point(question, "That is not known. Evaluate the model on labelled rows.", "caution")
    if results.queue and not any(_wide_interval(results, m) for m in ("precision", "recall")):
        return None  # the headline says it all
    precision, recall = results.value("precision"), results.value("recall")
    if precision is None or recall is None:
        lack = "No case here is flagged." if precision is None else "There are no events here."
        return Point(question, lack, "caution")
    text = (
        f"{results.shown('precision')} are real{_wide_interval(results, 'precision')}, and they "
        f"catch {results.shown('recall')} of the events{_wide_interval(results, 'recall')}."
    )
    return Point(question, text, "plain" if recall else "caution")


def _wide_interval(results: Lookup, metric: str) -> str:
    """Give a rate's interval where it is wide enough to change a decision."""
    found = results.estimate(metric)
    if found.lower is None or found.upper is None or found.upper - found.lower < _WIDE:
        return ""
    return f" (perhaps {found.lower:.0%} to {found.upper:.0%})"


def _promise(results: Lookup) -> Point | None:
    question = "Is the promise kept?"
    rule, abandoned = _rules(results)
    # A rule given to evaluate is not the one whose promise was checked.
    if rule and rule.is_floor and not results.has_finding("optimistic-threshold"):
        promise = f"The promise is {_limit(rule)}"
        promise += f", not the {_share(abandoned)} asked for." if abandoned else "."
    else:
        promise = "The promise is that of the model's own rule, at its own threshold."
    if results.has_finding("promise-holds"):
        return affirmed(results, question, promise, "Yes, on these rows")
    if results.has_finding("promise-broken"):
        return Point(question, f"No, these rows miss it by more than chance. {promise}", "caution")
    if results.has_finding("promise-unclear"):
        return Point(question, f"These rows can neither confirm nor refute it. {promise}")
    if rule and abandoned and not rule.is_floor:
        text = f"There is none. No floor could be promised, so the threshold follows {rule}."
        return Point(question, text, "caution")
    return None


def _share(rule: Rule) -> str:
    return f"{rule.value * 100:g}%"


def _limit(rule: Rule) -> str:
    return _LIMITS[rule.name].format(share=_share(rule))


def _aim(rule: Rule) -> str:
    if rule.costs:
        false_alarm, miss = (f'"{c}"' if isinstance(c, str) else f"{c:,.10g}" for c in rule.costs)
        return f", given that a false alarm costs {false_alarm} and a miss {miss}"
    limit = _limit(rule) if rule.is_floor else ""
    return f", chosen {_AIMS[rule.name].format(share=_share(rule), limit=limit, rule=rule)}"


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
    is_good = saves and not results.has_finding("seen-rows")
    return Point("What do the errors cost?", text, "good" if is_good else "caution")


def _calibration(results: Lookup) -> Point:
    question = "Can the probabilities be trusted?"
    if results.value("mean_probability") is None:
        return Point(question, "These predictions are not probabilities.")
    level = results.level_sentence()
    if flaws := _flaws(results):
        return Point(question, f"No: {flaws[0]}. {level}", "caution")
    if results.has_finding("few-events", "one-class"):
        return Point(question, f"{_too_few(results)}. {level}", "caution")
    if results.has_finding("calibration-imprecise"):
        return Point(question, f"Roughly: they are off by no more than chance allows. {level}")
    if results.evidence.subject == "own report" and results.evidence.basis != "test":
        doubt = "They are calibrated on these rows, so only new rows can confirm it"
        return Point(question, f"{doubt}. {level}")
    return affirmed(results, question, level, "Yes, as far as these rows can show")


def _flaws(results: Lookup) -> list[str]:
    """Return the faults of the probabilities that there are enough events to be sure of."""
    codes = {finding.code for finding in results.lead_findings()}
    if "few-events" in codes:
        codes -= _UNTESTED_FLAWS
        rate, mean = results.estimate("event_rate"), results.value("mean_probability") or 0
        is_plausible = (rate.lower or 0) <= mean <= (rate.upper or 1)
        if is_plausible and (results.evidence.events or 0) < _MIN_EVENTS:
            codes &= {"certain-and-wrong"}
    return [flaw for code, flaw in _FLAWS.items() if code in codes]


def _too_few(results: Lookup) -> str:
    are_rare = 2 * (results.evidence.events or 0) <= results.evidence.rows
    return f"Too few {'events' if are_rare else 'non-events'} to tell"


def _ranking(results: Lookup) -> Point | None:
    auc = results.estimate("roc_auc")
    if auc.estimate is None:
        return None
    question = "Does it tell events from the rest?"
    is_clear = auc.lower is not None and auc.lower > 0.5
    doubt = "" if is_clear else _wide_interval(results, "roc_auc")
    wins = f"outscores a non-event {auc.estimate:.0%} of the time{doubt}; guessing gives 50%."
    if auc.upper is not None and auc.upper < 0.5:
        verdict = "It ranks them backwards"
    elif results.has_finding("ranking-decayed"):
        verdict = "Less well than it did"
    elif is_clear:
        return affirmed(results, question, f"An event {wins}")
    elif results.has_finding("few-events"):
        verdict = _too_few(results)
    else:
        verdict = "Too few groups to tell" if results.has_finding("few-groups") else "Not clearly"
    return Point(question, f"{verdict}. Here an event {wins}", "caution")
