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
    matched = next(
        (known for known in (name, *kinds) if known in kinds and text_key(known) == text_key(name)),
        None,
    )
    for shape in record.shapes:
        if shape.column.name == matched:
            return shape_frame(calibrated(shape, model.calibration))
    if matched is None:
        hint = did_you_mean(str(name), list(kinds)) or " See model.features."
        raise UsageError(f'The model has no feature "{name}".{hint}')
    cause = "was imported or trained by an earlier release, so it keeps no effects"
    if kinds[matched] == "text":
        cause = f'reads "{matched}" as free text, which has no shape'
    elif model.exposure and matched == model.schema.columns[model.exposure.index].name:
        cause = f'reads "{matched}" as the exposure, which has no shape'
    elif any(feature.column.name == matched and feature.rare for feature in model.schema.inputs):
        cause = f'names no value of "{matched}", as few rows share each'
    elif record.shapes:
        cause = "keeps the effects of its most important columns alone"
    raise UsageError(f"This model {cause}. Model.contributions gives each row's instead.")
