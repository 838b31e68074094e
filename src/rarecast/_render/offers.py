"""How to put a threshold that was picked with the slider to use."""

import shlex
from dataclasses import dataclass

from rarecast._evaluation.evidence import Evidence
from rarecast._metrics.probability import only_zero_and_one
from rarecast._render.lookup import Lookup


@dataclass(frozen=True)
class Step:
    """Some words, then code. The page puts the threshold between the parts of the code."""

    words: str
    code: tuple[str, ...] = ()


_ONLY_FOR_COMPARISON = Step(
    "This recipe is only for comparison, and its thresholds suit no saved model. "
    'Choose "default" for the model that train gives.'
)


def offer(results: Lookup, model: str) -> list[Step]:
    """Return the steps that give the counts that the slider shows for a model."""
    evidence = results.evidence
    if results.compares_recipes:
        if model != results.lead:
            return [_ONLY_FOR_COMPARISON]
        steps = _through_train(evidence)
    elif evidence.subject != "predictions":
        steps = _through_retune(evidence)
    elif only_zero_and_one(evidence.scored[model].score):
        return [Step("These predictions are labels, so they have no threshold to change.")]
    else:
        steps = _for_predictions(evidence)
    return [*steps, Step("A threshold picked on these rows will do a little worse on new ones.")]


def _through_retune(evidence: Evidence) -> list[Step]:
    # Retune is given no data, as it would then refit the calibration and so move every score.
    retune = f"rarecast retune {_path(evidence.model_file, 'MODEL')} --threshold "
    steps = [Step("To use this threshold:", (retune, " -o NEW"))]
    if evidence.subject == "model":
        words = "To see these counts again, with the same reading options and weights:"
        steps.append(Step(words, (f"rarecast evaluate {_labelled(evidence)} --model NEW",)))
    return steps


def _through_train(evidence: Evidence) -> list[Step]:
    # Given a table to test on, compare fits on every row of the other.
    rest = " --test-size 0" if "test" in evidence.origin else ""
    words = "To use this threshold, add the other options that you gave compare"
    return [
        Step(
            f"{words}{', except --test,' if rest else ''} to:",
            (f"rarecast train {_labelled(evidence)} --threshold ", f"{rest} -o NEW"),
        )
    ]


def _for_predictions(evidence: Evidence) -> list[Step]:
    score = "corrected probability" if "correction" in evidence.origin else "score"
    return [
        Step(f"To use this threshold, flag each case whose {score} is at least:", ("", "")),
        Step(
            "To see these counts again, repeat the evaluation with:",
            ("--threshold " if "data" in evidence.origin else "threshold=", ""),
        ),
    ]


def _labelled(evidence: Evidence) -> str:
    target = shlex.quote(evidence.origin.get("target", "COLUMN"))
    return f"{_path(evidence.data_file, 'DATA')} --target {target}"


def _path(path: str | None, placeholder: str) -> str:
    if path is None or path == "-":
        return placeholder
    return shlex.quote(f"./{path}" if path.startswith("-") else path)
