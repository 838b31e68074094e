"""The commands that a page offers, each of which gives what the page shows."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rarecast._evaluation.results import Evidence
from rarecast._metrics.probability import only_zero_and_one
from rarecast._options import KEYWORDS, TrainOptions
from rarecast._render.content.lookup import Lookup


@dataclass(frozen=True)
class Step:
    """An instruction, then code. The page puts the threshold between the parts of the code."""

    words: str
    code: tuple[str, ...] = ()


_ONLY_FOR_COMPARISON = Step(
    "This strategy is only for comparison, and its thresholds suit no saved model. "
    'Choose "default" for the model that train gives.'
)


def instructions(results: Lookup, model: str) -> list[Step]:
    """Return the instructions for applying the slider's threshold to a model."""
    evidence = results.evidence
    if results.compares_strategies:
        if model != results.lead:
            return [_ONLY_FOR_COMPARISON]
        steps = _train_steps(evidence)
    elif evidence.subject != "predictions":
        steps = _retune_steps(evidence, model)
    elif only_zero_and_one(evidence.curves.scored[model].score):
        return [Step("These predictions are labels, so they have no threshold to change.")]
    else:
        steps = _for_predictions(evidence)
    return [*steps, Step("A threshold picked on these rows will do a little worse on new ones.")]


def rule_for(evidence: Evidence, threshold: float, flag_rate: float) -> str:
    """Return the rule under which the saved model does what the page shows at a threshold."""
    if not (evidence.is_refitted and (training := evidence.provenance.training)):
        return repr(threshold)
    if training.refit_map is None:  # a file of format 2
        return f"max_flag_rate={flag_rate:.6g}"
    return repr(training.refit_map.to_saved(threshold))


def _retune_steps(evidence: Evidence, model: str) -> list[Step]:
    # Retune is given no data, as it would then refit the calibration and so move every score.
    path = model if evidence.names_are_files else evidence.model_file
    words = "To use this threshold:"
    if evidence.is_refitted:
        words = "The saved model's scores have a scale of their own. To flag as many cases with it:"
    steps = [Step(words, (f"rarecast retune {_path(path, 'MODEL')} --threshold ", " -o NEW"))]
    if evidence.basis == "test" and evidence.provenance.text:
        words = (
            "This model is from a release that kept no test scores, so the new one's report will "
            "count the held-out training rows instead."
        )
        steps.append(Step(words))
    if evidence.subject == "model":
        words = "To see these counts again"
        words += ":" if evidence.data_file else ", with the same reading options and weights:"
        # The other models stay, as their weights and label delays decide which rows count.
        paths = [
            "NEW" if name == model else _path(name if evidence.names_are_files else None, "OTHER")
            for name in evidence.decisions.thresholds
        ]
        data = _labelled(evidence, evidence.data_options)
        command = f"rarecast evaluate {data} --model {' --model '.join(paths)}"
        steps.append(Step(words, (command,)))
    return steps


def _train_steps(evidence: Evidence) -> list[Step]:
    """Offer the training that gives the very model that `compare` measured."""
    recipe = evidence.provenance.recipe
    if recipe is None or "." in recipe.options["learner"]:  # a command cannot name that learner
        words = "To use this threshold, give train the same options, with refit=False and:"
        return [Step(words, ("threshold=", ""))]
    defaults = {name: getattr(TrainOptions(), name) for name in KEYWORDS}
    chosen = {
        name: value
        for name, value in recipe.options.items()
        if name not in ("threshold", "refit") and value != defaults[name]
    }
    data = _labelled(evidence, chosen | recipe.reading)
    command = f"rarecast train {data} --no-refit --threshold "
    return [Step("To get this model, with this threshold:", (command, " -o NEW"))]


def _flags(keyword: str, value: object) -> list[str]:
    """Write a keyword of `train` or of `scan_table` as it is typed in a command."""
    if keyword == "related" and isinstance(value, dict):
        return [flag for name, entry in value.items() for flag in _related_flags(name, entry)]
    if isinstance(value, dict):
        texts = [f"{key}={_typed(item)}" for key, item in value.items()]
    else:
        values = value if isinstance(value, list | tuple) else [value]
        texts = [_typed(item) for item in values if item is not None]
    return [f"--{keyword.replace('_', '-')}={text}" for text in texts]


def _related_flags(name: str, entry: str | Mapping[str, Any]) -> list[str]:
    """Write a related table's path, or its entry in a recipe, which has no path."""
    if isinstance(entry, str):
        return [f"--related={name}={entry}"]
    on = entry["on"] if isinstance(entry["on"], str) else "=".join(entry["on"])
    time = [f"--related-time={name}={entry['time']}"] if "time" in entry else []
    return [f"--related={name}=DATA", f"--related-on={name}={on}", *time]


def _typed(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _for_predictions(evidence: Evidence) -> list[Step]:
    score = "corrected probability" if evidence.provenance.negative_keep_rate else "score"
    return [
        Step(f"To use this threshold, flag each case whose {score} is at least:", ("", "")),
        Step(
            "To see these counts again, repeat the evaluation with:",
            ("--threshold " if evidence.provenance.data else "threshold=", ""),
        ),
    ]


def _labelled(evidence: Evidence, options: Mapping[str, object]) -> str:
    flags = [flag for keyword, value in options.items() for flag in _flags(keyword, value)]
    arguments = shlex.join(["--target", evidence.provenance.target or "COLUMN", *flags])
    return f"{_path(evidence.data_file, 'DATA')} {arguments}"


def _path(path: str | None, placeholder: str) -> str:
    if path is None or path == "-":
        return placeholder
    return shlex.quote(f"./{path}" if path.startswith("-") else path)
