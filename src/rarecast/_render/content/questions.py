"""The questions and answers about a classifier in a report's summary."""

from rarecast._assessment.checks import CheckResult
from rarecast._core.time.duration import length_in_words
from rarecast._render.content import numbers
from rarecast._render.content.at_risk import at_risk_point
from rarecast._render.content.blocks import Point, Tone
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.money import cost_point
from rarecast._render.content.periods import variation_point
from rarecast._render.content.rules import floor_in_words, rule_words, share_of
from rarecast._render.content.segments import segment_point
from rarecast._thresholds.floors import Floor

_WIDE = 0.1
# For each check, the reply and its tone for each reason that the check can give.
Replies = dict[str, tuple[str, Tone]]
_OF_ANY_CHECK: Replies = {
    "holds": ("Yes", "good"),
    "seen rows": ("It seems so, but rows that the model has already seen flatter it", "caution"),
    "few events": ("Too few events to tell", "caution"),
    "few non-events": ("Too few non-events to tell", "caution"),
    "unconfirmed": ("These rows can neither confirm nor refute it", "plain"),
    "unconfirmed lately": ("On the whole, but the latest rows alone cannot confirm it", "plain"),
    "failed lately": ("No, not in the latest rows", "caution"),
    "labels missing": ("Cannot tell: too many rows have no label, and were left out", "caution"),
    "outcomes hidden": ("Cannot tell: the rows with known outcomes are unlike the rest", "plain"),
}
_PROMISE: Replies = {
    "holds": ("Yes, on these rows", "good"),
    "missed": ("No, these rows miss it by more than chance", "caution"),
    "empty": ("That shows nothing here: flagging every case, or none, would keep it", "caution"),
    "fitted here": ("These rows helped to set the threshold, so only new rows can tell", "plain"),
    "no floor": ("There is none", "caution"),
}
_CALIBRATION: Replies = {
    "holds": ("Yes, as far as these rows can show", "good"),
    "drifted": ("No: they do not match what happens here", "caution"),
    "too high": ("No: they are too high", "caution"),
    "too low": ("No: they are too low", "caution"),
    "slope": ("No: the risks do not differ as they say", "caution"),
    "no skill": ("No: the plain event rate would do better", "caution"),
    "backwards": ("No: they run the wrong way", "caution"),
    "certain and wrong": ("No: some claim certainty and are wrong", "caution"),
    "rough": ("No: they are off here, as those calibrated on few events can be", "caution"),
    "delays unfinished": ("Cannot tell: the table is too short to show every late label", "plain"),
    "fitted here": ("They are calibrated on these rows, so only new rows can confirm it", "plain"),
}
_RANKING: Replies = {
    "backwards": ("It ranks them backwards", "caution"),
    "decayed": ("Less well than it did", "caution"),
    "unconfirmed": ("Better than guessing, but perhaps less well than it did", "plain"),
    "few groups": ("Too few groups to tell", "caution"),
    "within chance": ("Not clearly", "caution"),
}


def classifier_points(results: Lookup) -> list[Point]:
    """Answer each question that these results can answer."""
    asked = (
        at_risk_point,
        flag_point,
        _refit,
        labels_point,
        _alerts,
        variation_point,
        _promise,
        cost_point,
        _calibration,
        segment_point,
        _ranking,
    )
    return [point for ask in asked if (point := ask(results))]


def worded(
    question: str, check: CheckResult, detail: str, replies: Replies = _OF_ANY_CHECK
) -> Point:
    """Give the reply for a check's reason, and then the detail."""
    reply, tone = (_OF_ANY_CHECK | replies)[check.reason]
    return Point(question, f"{reply}. {detail}", tone)


def flag_point(results: Lookup) -> Point:
    """Say when a case is flagged."""
    return Point("When is a case flagged?", rule_words(results).when_flagged())


def labels_point(results: Lookup) -> Point | None:
    """Say how the figures allow for late labels and for blocked rows."""
    labelling, sentences = results.evidence.labelling, []
    if (delays := labelling.delays) and (time := labelling.time):
        half, most = (
            length_in_words(float(delays.with_wait().age_at(s)), time) for s in (0.5, 0.9)
        )
        sentences.append(
            f"Half of the events are reported within {half}, and nine in ten within {most}. The "
            "figures allow for those still to come."
        )
    if labelling.blocked:
        blocked, audited = (f"{rows:,}" for rows in (labelling.blocked, labelling.audited))
        standing = (
            f"{audited} audited ones stand for them" if labelling.audited else "too few are audited"
        )
        sentences.append(f"Blocked rows have no outcome: there are {blocked}, and {standing}.")
    return Point("Are the labels all in?", f"No. {' '.join(sentences)}") if sentences else None


def _refit(results: Lookup) -> Point | None:
    if not results.evidence.is_refitted:
        return None
    cut = results.threshold()
    text = "No, of one fitted in the same way without the test rows"
    text += "." if cut is None else f", whose threshold was {numbers.cut(cut)}."
    if results.known.is_at_latest_event_rate:
        text += " The saved model is set to the latest event rate."
    return Point("Are these figures of the saved model?", text)


def _alerts(results: Lookup) -> Point | None:
    question = "How good are the alerts?"
    if results.lacks_threshold() or results.evidence.labelling.hidden_share:
        return None
    if results.value("tp") is None:
        return Point(question, "That is not known. Evaluate the model on labelled rows.", "caution")
    is_sure = not any(_wide_interval(results, metric) for metric in ("precision", "recall"))
    if is_sure and rule_words(results).headline_has_rates:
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
    estimate = results.estimate(metric)
    if estimate.lower is None or estimate.upper is None or estimate.upper - estimate.lower < _WIDE:
        return ""
    return f" (perhaps {estimate.lower:.0%} to {estimate.upper:.0%})"


def _promise(results: Lookup) -> Point | None:
    if not (check := results.checks.get("promise")):
        return None
    rule, abandoned = results.rule_in_force, results.abandoned_rule
    is_own = results.evidence.subject == "own report"
    if check.reason == "no floor":
        detail = f"No floor could be promised, so the threshold follows {rule}."
    # A rule given to evaluate is not the one whose promise was checked.
    elif rule and rule.is_floor and (is_own or not results.known.rows_chose_threshold):
        detail = f"The promise is {floor_in_words(rule)}"
        detail += f", not the {share_of(abandoned)} asked for." if abandoned else "."
        detail += results.lately(check, Floor.of(rule).metric)
    else:
        detail = "The promise is that of the model's own rule, at its own threshold."
    return worded("Is the promise kept?", check, detail, _PROMISE)


def _calibration(results: Lookup) -> Point:
    question, check = "Can the probabilities be trusted?", results.checks["calibration"]
    if check.reason == "not probabilities":
        return Point(question, "These predictions are not probabilities.")
    lately = results.lately(check, "mean_probability", "event_rate", "calibration_slope")
    return worded(question, check, results.base_rate_sentence() + lately, _CALIBRATION)


def _ranking(results: Lookup) -> Point | None:
    if not (check := results.checks.get("ranking")):
        return None
    is_clear = results.checks["beats guessing"].outcome == "yes"
    doubt = "" if is_clear else _wide_interval(results, "roc_auc")
    event = "An event" if check.reason in ("holds", "seen rows") else "Here an event"
    detail = (
        f"{event} outscores a "
        f"non-event {results.value('roc_auc'):.0%} of the time{doubt}; guessing gives 50%."
        f"{results.lately(check, 'roc_auc')}"
    )
    return worded("Does it tell events from the rest?", check, detail, _RANKING)
