"""The plain words for several models: which is ahead, and whether that could be chance."""

from rarecast._evaluation.readings import deciding_metric
from rarecast._metrics.catalogue import METRICS
from rarecast._render import numbers
from rarecast._render.blocks import Point, Tone
from rarecast._render.lookup import Lookup, Verdict, verdict_of
from rarecast._render.questions import affirmed

_BASELINE = "all rows"
_DECIDING = {"average_precision": "average precision", "f1": "F1", "mae": "mean absolute error"}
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


def models_headline(results: Lookup) -> str:
    """Name the leading model, and say whether its lead is clear."""
    metric, lead = deciding_metric(results.evidence.estimates), results.evidence.lead
    title = _DECIDING[metric]
    if len(results.best(metric)) != 1:
        return f"No one model is ahead on {title}."
    ahead = f'"{results.lead}" has the best {title}, {results.shown(metric)}.'
    if lead is None:  # a report pickled by an earlier release
        return ahead
    verdict = "is clear" if verdict_of(lead) == "better" else "may be chance"
    return f'{ahead} Its lead over "{lead.baseline}" {verdict}.'


def recipes_answer(results: Lookup) -> tuple[str, list[Point]]:
    """Answer the question that `compare` is asked."""

    def against_all_rows(question: str, metric: str, model: str) -> Point:
        verdict = results.verdict(metric, model)
        text = (
            f"{METRICS[metric].title} is {results.shown(metric, model)} for "
            f'"{model}" and {results.shown(metric, _BASELINE)} for "{_BASELINE}".'
        )
        if verdict == "better":
            return affirmed(results, question, text)
        tone: Tone = "caution" if verdict == "worse" else "plain"
        return Point(question, f"{_CHANGE[verdict]}. {text}", tone)

    def time(model: str) -> str:
        return numbers.seconds(results.evidence.fit_seconds[model])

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
            f"{time('default')} for the default recipe.",
        ),
        against_all_rows("Is the default recipe better?", "log_loss", "default"),
    ]
    ours, theirs = results.value("log_loss", "calibrated"), results.value("log_loss", _BASELINE)
    ratio = ours / theirs if ours and theirs else 1
    change = f"{numbers.number(100 * abs(ratio - 1), 2)}% {'higher' if ratio > 1 else 'lower'}"
    question = "Does under-sampling help on this table?"
    verdict = results.verdict("log_loss", "calibrated")
    reply = _HELPS[verdict].format(change=change)
    if verdict == "better":
        reply = affirmed(results, question, reply).answer
    return f"{question} {reply}", points
