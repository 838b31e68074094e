"""Effects: what one column does to a model's log-odds."""

import polars as pl

from rarecast._core.errors import UsageError, did_you_mean
from rarecast._core.text import text_key
from rarecast._evaluation.shapes import calibrated, shape_frame
from rarecast._model.artifact import Artifact


def column_effects(artifact: Artifact, name: str) -> pl.DataFrame:
    """Return the stored shape of a column, under the model's present calibration."""
    model, record = artifact.model, artifact.record
    columns = [*model.schema.columns, *(shape.column for shape in record.shapes)]
    kinds = {column.name: column.kind for column in columns}
    own = next(
        (each for each in (name, *kinds) if each in kinds and text_key(each) == text_key(name)),
        None,
    )
    for shape in record.shapes:
        if shape.column.name == own:
            return shape_frame(calibrated(shape, model.calibration))
    if own is None:
        hint = did_you_mean(str(name), list(kinds)) or " See model.features."
        raise UsageError(f'The model has no feature "{name}".{hint}')
    cause = "was imported or trained by an earlier release, so it keeps no effects"
    if kinds[own] == "text":
        cause = f'reads "{own}" as free text, which has no shape'
    elif any(each.column.name == own and each.rare for each in model.schema.inputs):
        cause = f'names no value of "{own}", as few rows share each'
    elif record.shapes:
        cause = "keeps the effects of its most important columns alone"
    raise UsageError(f"This model {cause}. Model.contributions gives each row's instead.")
