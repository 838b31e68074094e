"""Whether the time column is one of a model's inputs."""

from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._features.calendar import features_relative_to
from rarecast._features.inputs import Schema


def without_idle_time(schema: Schema, matrix: Floats, time: Column | None) -> tuple[Schema, Floats]:
    """Drop the time from the inputs if no feature comes of it, so that scoring does not need it."""
    if time is None or time not in schema.columns:
        return schema, matrix
    index = schema.columns.index(time)
    if any(index in feature.operands for feature in features_relative_to(index, schema, matrix)):
        return schema, matrix
    kept = [j for j in range(len(schema.inputs)) if j != index]
    return Schema(tuple(schema.inputs[j] for j in kept)), matrix.T[kept].T
