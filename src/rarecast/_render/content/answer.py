"""The plain-language summary that a report opens with, for one model or for several."""

import math

from rarecast._assessment.checks import Verdict, verdict_of
from rarecast._core.text import plural
from rarecast._metrics.catalogue import METRICS
from rarecast._render.content import numbers
from rarecast._render.content.blocks import Answer, Figure, Point, Tone
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.money import cost_point
from rarecast._render.content.periods import backtest_headline, backtest_points, backtest_subject
from rarecast._render.content.questions import classifier_points, flag_point, labels_point, worded
from rarecast._render.content.rules import rule_words

_ROWS = {
    "given": "rows",
    "test": "test rows that training never saw",
    "out-of-fold": "training rows, each scored out of fold",
}

_BASELINE = "all rows"
_DECIDING = {
    "average_precision": "average precision",
    "f1": "F1",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
}
_HELPS: dict[Verdict, str] = {
    "better": "Corrected and calibrated, it beats using all rows: log loss is {change}.",
    "worse": "No. Even corrected and calibrated, it trails using all rows: log loss is {change}.",
    "unclear": "Not clearly. Corrected and calibrated, it is within chance of using all rows.",
    "untested": "Corrected and calibrated, its log loss is {change} than with all rows.",
}
_CHANGE: dict[Verdict, str] = {
    "worse": "No, worse",
    "unclear": "Not clearly",
    "untested": "There is no test of that here",
}
_DIFFERS: dict[Verdict, str] = {
    "better": "clearly higher",
    "worse": "clearly lower",
    "unclear": "not clearly different",
    "untested": "not tested",
}


def answer(results: Lookup) -> Answer:
    """Say what the results mean for someone who has to decide."""
    subject, several = _subject(results), len(results.models) > 1
    figures: list[Figure] = []
    caption = ""
    if results.evidence.task == "regression":
        headline, points = _regression(results)
    else:
        headline, figures, caption = rule_words(results).headline()
        points = classifier_points(results)
    if results.is_backtest and (timeline := results.evidence.timeline):
        points = [*backtest_points(results, timeline), flag_point(results)]
        points += filter(None, [Point("What would it have done?", headline), cost_point(results)])
        points += filter(None, [labels_point(results)])
        subject = f"{subject} {backtest_subject(timeline)}"
        return Answer(subject, backtest_headline(results, timeline), points, figures, caption)
    if not several:
        return Answer(subject, headline, points, figures, caption)
    caption = f'{caption}, with "{results.lead}"' if caption else ""
    lead = Point(f'What does "{results.lead}" do?', headline)
    if results.compares_strategies:
        headline, points = strategies_answer(results)
        return Answer(subject, headline, [*points, *filter(None, [lead, cost_point(results)])])
    points = [*_challenger_points(results), lead, *points]
    return Answer(subject, models_headline(results), points, figures, caption)


def _challenger_points(results: Lookup) -> list[Point]:
    """Say of each challenger how its decisions differ from those of the model in use."""
    points, totals = [], results.rule_costs
    for pair in results.evidence.contrast.overlaps:
        gained, lost = numbers.count(pair.only_model), numbers.count(pair.only_baseline)
        fp, old_fp = (results.shown("fp", model) for model in (pair.model, pair.baseline))
        verdicts = [
            f"{m} is {_DIFFERS[results.verdict(m, pair.model)]}" for m in ("recall", "precision")
        ]
        text = (
            f'Of the events, it catches {gained} that "{pair.baseline}" misses, and misses {lost} '
            f"that it catches. Its false alarms are {fp}, against {old_fp}. Its "
            f"{', and its '.join(verdicts)}."
        )
        if pair.model in totals and pair.baseline in totals:
            cost, old_cost = (numbers.amount(totals[m]) for m in (pair.model, pair.baseline))
            noun = "actions" if results.evidence.decisions.actions else "errors"
            text += f" Its {noun} cost {cost}, against {old_cost}."
        points.append(Point(f'What would "{pair.model}" change?', text))
    return points


def _subject(results: Lookup) -> str:
    evidence = results.evidence
    rows = _ROWS["given" if results.known.rows_were_seen else evidence.basis]
    rows = "rows" if results.is_backtest else rows
    measured = f"Measured on {evidence.rows:,} {rows}"
    if evidence.events is None:
        return f"{measured}."
    target = evidence.provenance.target or "the label"
    label = f' (where {target} is "{evidence.classes.positive}")' if evidence.classes else ""
    if section := evidence.at_risk:
        label = (
            f" within the horizon{label}"
            if section.horizon
            else f' (rows in which "{target}" has any)'
        )
    rate, weighted = results.value("event_rate"), ""
    if (
        rate
        and not (section and section.horizon)
        and not math.isclose(rate, evidence.events / evidence.rows, rel_tol=0.005)
    ):
        weighted = f" The rows are reweighted, to an event rate of {results.shown('event_rate')}."
    model = f' The model is "{evidence.model_file}".' if evidence.model_file else ""
    return f"{measured}, with {plural(evidence.events, 'event')}{label}.{weighted}{model}"


def _regression(results: Lookup) -> tuple[str, list[Point]]:
    headline = (
        f"Predictions are off by {results.shown('mae')} on average, and half of them by "
        f"{results.shown('median_absolute_error')} or less."
    )
    points = []
    if results.value("wape") is not None:
        text = f"Together the errors come to {results.shown('wape')} of the actual total."
        points.append(Point("How large is that?", text))
    if check := results.checks.get("beats the mean"):
        question = "Do they beat guessing the mean?"
        if check.outcome == "yes":
            text = f"Yes. They explain {numbers.percent(check.figures['r2'])} of the variance."
            points.append(Point(question, text, "good"))
        elif check.outcome == "cannot tell":
            points.append(Point(question, f"Not clearly. R² is {results.shown('r2')}."))
        else:
            text = f"No. R² is {results.shown('r2')}, and the mean gets 0."
            points.append(Point(question, text, "caution"))
    if check := results.checks.get("unbiased"):
        if check.outcome != "no":
            text = f"Not clearly. Their mean error, {results.shown('bias')}, may be chance."
            points.append(Point("Do they lean one way?", text))
        else:
            side = f"{numbers.number(abs(check.figures['bias']))} {check.reason}"
            points.append(Point("Do they lean one way?", f"Yes, {side} on average.", "caution"))
    return headline, points


def models_headline(results: Lookup) -> str:
    """Name the leading model, and say whether its lead is clear."""
    metric, lead = results.deciding_metric, results.evidence.contrast.lead
    title = _DECIDING[metric]
    if (r2 := results.value("r2")) is not None and r2 <= 0 and metric == "rmse":
        return "None of the models beats guessing the mean."
    if len(results.best(metric)) != 1:
        return f"No one model is ahead on {title}."
    ahead = f'"{results.lead}" has the best {title}, {results.shown(metric)}.'
    if lead is None:  # the first release compared each model only with the first
        return ahead
    verdict = "is clear" if verdict_of(lead) == "better" else "may be chance"
    return f'{ahead} Its lead over "{lead.baseline}" {verdict}.'


def strategies_answer(results: Lookup) -> tuple[str, list[Point]]:
    """Say whether under-sampling helps, from the results of `compare`."""

    def against_all_rows(question: str, metric: str, model: str) -> Point:
        verdict = results.verdict(metric, model)
        text = (
            f"{METRICS[metric].title} is {results.shown(metric, model)} for "
            f'"{model}" and {results.shown(metric, _BASELINE)} for "{_BASELINE}".'
        )
        if verdict == "better":
            return worded(question, results.checks["new rows"], text)
        tone: Tone = "caution" if verdict == "worse" else "plain"
        return Point(question, f"{_CHANGE[verdict]}. {text}", tone)

    def time(model: str) -> str:
        return numbers.seconds(results.evidence.contrast.fit_seconds[model])

    def mean(model: str) -> str:
        return results.shown("mean_probability", model)

    points = [
        against_all_rows("Are its probabilities better?", "log_loss", "calibrated"),
        against_all_rows("Does it rank the cases better?", "average_precision", "under-bagged"),
        Point(
            "What does correcting do?",
            f"Under-bagged probabilities average {mean('under-bagged')}, where the event rate "
            f"is {results.shown('event_rate')}. Corrected, they average {mean('corrected')}.",
        ),
        Point(
            "How long does fitting take?",
            f"{time(_BASELINE)} on all rows, {time('under-bagged')} under-bagged and "
            f"{time('default')} for the default strategy.",
        ),
        against_all_rows("Is the default strategy better?", "log_loss", "default"),
    ]
    ours, theirs = results.value("log_loss", "calibrated"), results.value("log_loss", _BASELINE)
    ratio = ours / theirs if ours and theirs else 1
    change = f"{numbers.number(100 * abs(ratio - 1), 2)}% {'higher' if ratio > 1 else 'lower'}"
    question = "Does under-sampling help on this table?"
    verdict = results.verdict("log_loss", "calibrated")
    reply = _HELPS[verdict].format(change=change)
    if verdict == "better":
        reply = worded(question, results.checks["new rows"], reply).answer
    return f"{question} {reply}", points
