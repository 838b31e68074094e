"""The plain words for several models: which is ahead, and whether that could be chance."""

from rarecast._metrics.catalogue import METRICS
from rarecast._render import numbers
from rarecast._render.blocks import Point
from rarecast._render.lookup import Lookup, Verdict

_HELPS: dict[Verdict, str] = {
    "better": "Yes. Once corrected and calibrated, it predicts better than fitting all rows.",
    "worse": "No. Even corrected and calibrated, it predicts worse than fitting all rows.",
    "unclear": "Not clearly. Once corrected and calibrated, it is level with fitting all rows.",
}
_CHANGE: dict[Verdict, str] = {
    "better": "a clear gain",
    "worse": "a clear loss",
    "unclear": "a difference that may be chance",
}


def models_headline(results: Lookup) -> str:
    """Name the leading model, and say whether its lead is clear."""
    regression = results.evidence.task == "regression"
    metric = "mae" if regression else "average_precision"
    title = "mean absolute error" if regression else "average precision"
    baseline, lead = results.models[0], results.lead
    if not results.best(metric):
        return f"No model is ahead on {title}."
    ahead = f'"{lead}" has the best {title}, {results.shown(metric)}'
    if lead != baseline:
        clear = results.verdict(metric, lead) == "better"
        return f'{ahead}. Its lead over "{baseline}" {"is clear" if clear else "may be chance"}.'
    clear = all(results.verdict(metric, model) == "worse" for model in results.models[1:])
    return f"{ahead}. Its lead {'is clear' if clear else 'may be chance'}."


def recipes_answer(results: Lookup) -> tuple[str, list[Point]]:
    """Answer the question that `compare` is asked."""

    def against_all_rows(metric: str, model: str) -> str:
        return (
            f'{METRICS[metric].title} is {results.shown(metric, model)} for "{model}" against '
            f'{results.shown(metric, "all rows")} for "all rows": '
            f"{_CHANGE[results.verdict(metric, model)]}."
        )

    def time(model: str) -> str:
        return numbers.seconds(results.evidence.fit_seconds[model])

    def mean(model: str) -> str:
        return results.shown("mean_probability", model)

    points = [
        Point("Are the probabilities better?", against_all_rows("log_loss", "calibrated")),
        Point("Is the ranking better?", against_all_rows("average_precision", "under-bagged")),
        Point(
            "Does it need correcting?",
            f"Under-sampled probabilities average {mean('under-sampled')}, where the event rate "
            f"is {results.shown('event_rate')}. Corrected, they average {mean('corrected')}.",
        ),
        Point(
            "Is it quicker?",
            f"Fitting took {time('all rows')} on all rows, {time('under-sampled')} on one "
            f"sample and {time('under-bagged')} on the bags.",
        ),
        Point("And the default recipe?", against_all_rows("log_loss", "default")),
    ]
    verdict = _HELPS[results.verdict("log_loss", "calibrated")]
    return f"Does under-sampling help on this table? {verdict}", points
