"""A model's recipe as JSON values."""

from copy import deepcopy
from typing import Any

from rarecast._evaluation.results import Provenance, Recipe, Retuning


def recipe_dict(provenance: Provenance) -> dict[str, Any]:
    """Return what is known of how a model was made. The caller may change it."""
    recipe = provenance.recipe or Recipe()
    # The first release recorded only in words that it had retuned a model.
    earlier: list[dict[str, Any]] = []
    if "retuned" in provenance.text:
        earlier.append({"options": {}, "fingerprint": None})
    retunings = [
        {"options": retuning.options or _shown_by(retuning), "fingerprint": retuning.fingerprint}
        for retuning in provenance.retunings
    ]
    data = {
        "fingerprint": recipe.fingerprint,
        "rows": recipe.rows,
        "columns": recipe.columns,
        "reading": recipe.reading,
        "retunings": [*earlier, *retunings],
    }
    return deepcopy(
        {
            "options": recipe.options,
            "target": provenance.target,
            "data": data,
            "versions": recipe.versions,
        }
    )


def _shown_by(retuning: Retuning) -> dict[str, Any]:
    """Return the keywords that a retuning had, where an earlier release did not record them."""
    if retuning.fingerprint:
        return {}  # it was given rows, and no keyword
    options: dict[str, Any] = {"threshold": retuning.rule}
    if retuning.refitted:
        options["calibration"] = retuning.calibration
    if retuning.event_rates:
        options["prevalence"] = retuning.event_rates[1]
    return options
