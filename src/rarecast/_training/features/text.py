"""The text models of training, nested in the folds so that no row is scored on its own label.

Each fold, and the final ensemble, has a model of all its training rows, which scores every other
row. Those training rows are cut into inner folds, each scored by a model of the rest.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Bools, Floats, Int32s, Ints
from rarecast._core.hashing import draw
from rarecast._core.privacy import min_groups
from rarecast._core.runner import Progress, Runner, tracked
from rarecast._dataset.encoder import (
    MODELS,
    NestedTextModels,
    TrainingEncoder,
    inner_folds,
    train_masks,
)
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._dataset.split import Split
from rarecast._features.inputs import Schema
from rarecast._features.text.fit import MIN_TEXTS, fit_text_models
from rarecast._features.text.terms import BUCKETS, MAX_CHARACTERS, terms_in_chunks

_MAX_CHARACTERS_OF_CLASS = 15e6  # the most text of one class that a column's models learn from
_SHORT_SHARE = 0.02  # of the training texts have fewer terms than a scorer's `min_terms`


def with_text_models(data: PreparedData) -> PreparedData:
    """Fit the models of each text column, and score the texts of the sample with them."""
    if data.cells is None:
        return data
    inputs, texts, sample, table = list(data.schema.inputs), {}, data.uniform_sample, data.table
    for index, column in enumerate(data.schema.columns):
        if column.kind == "text":
            cells = data.cells[column.name].alias("")
            texts[index] = _fit_column(cells, sample, data.split, table.runner, table.progress)
            inputs[index] = structs.replace(inputs[index], scorer=texts[index].final)
    schema = Schema(tuple(inputs))
    scored = TrainingEncoder(schema, data.split, texts).rows(data.cells, sample.targets)
    sample = replace(scored, uniform_rate=sample.uniform_rate)
    return replace(data, schema=schema, texts=texts, uniform_sample=sample, cells=None)


def _fit_column(
    texts: pl.Series, sample: Sample, split: Split, runner: Runner, progress: Progress
) -> NestedTextModels:
    rows = _within_budget(texts, sample)
    sample = sample.take(rows)
    chunks = [
        (t.buckets.copy(), np.diff(t.starts)) for t in terms_in_chunks(texts.filter(rows).to_list())
    ]
    buckets, sizes = map(np.concatenate, zip(*chunks, strict=True))
    del chunks
    is_used = np.zeros(BUCKETS, np.bool_)
    is_used[buckets] = True
    numbers = (np.cumsum(is_used) * is_used).astype(np.int32)
    vocabulary, starts = int(is_used.sum()) + 1, np.append(0, np.cumsum(sizes))
    terms, min_terms = numbers[buckets], int(np.quantile(sizes, _SHORT_SHARE)) if len(sizes) else 1
    del buckets
    is_private = _in_few_groups(terms, sizes, sample.targets.group, vocabulary)
    fit = partial(
        fit_text_models,
        terms,
        starts,
        sample.targets.event,
        is_private=is_private,
        min_terms=min_terms,
    )
    tasks = _model_weights(sample, split)
    weights, intercepts = np.empty((vocabulary, len(tasks), MODELS), np.float32), list[float]()
    for k, fitted in enumerate(
        tracked(progress, "Learning text", runner.map(fit, tasks), len(tasks))
    ):
        weights[:, k] = fitted[0]
        intercepts.extend(fitted[1])
    return NestedTextModels(
        numbers, weights.reshape(vocabulary, -1), np.array(intercepts), min_terms
    )


def _in_few_groups(terms: Int32s, sizes: Ints, group: Ints | None, vocabulary: int) -> Bools:
    """Mark the terms that too few groups share, such as a name in each of one person's notes."""
    from scipy.sparse import csr_array

    if group is None:
        return np.zeros(vocabulary, np.bool_)
    groups, numbers = np.unique(group, return_inverse=True)
    cells = terms, numbers.astype(np.int32).repeat(sizes)
    used_by = csr_array((np.ones(len(terms), np.bool_), cells), (vocabulary, len(groups)))
    return np.asarray(np.diff(used_by.indptr) < min(MIN_TEXTS, min_groups(len(groups))))


def _model_weights(sample: Sample, split: Split) -> list[Floats]:
    """Return, for each fold, the rows' weights in each of its models."""
    # No row is in an inner fold of the last number, so the last model has them all.
    outside = inner_folds(split, sample.targets)[:, None] != np.arange(MODELS)
    weight = 1.0 if sample.rough_weights is None else _balanced_weights(sample)
    trains = train_masks(split, sample.targets, sample.fold_ids)
    # The models share their labels, so a fold's model leaves out the events that came later.
    known = (split.as_known(sample.targets, fold).event for fold in (*split.validated, None))
    trains = [
        mask & (event == sample.targets.event) for mask, event in zip(trains, known, strict=True)
    ]
    by_fold = [outside * (weight * mask)[:, None] for mask in trains]
    # Less data gets a stronger penalty. With one penalty for all, the final model's scores would
    # not mean what the others' do, and its probabilities would average 2% to 4% too high.
    rows = np.count_nonzero(by_fold, axis=1)
    shares = rows / rows.max(initial=1)
    return [weights * np.sqrt(share) for weights, share in zip(by_fold, shares, strict=True)]


def _within_budget(texts: pl.Series, sample: Sample) -> Bools:
    """Choose the rows that have a text; of a class with too much text, a random share."""
    length = texts.str.len_chars().fill_null(0).to_numpy().clip(max=MAX_CHARACTERS)
    of_class = sample.targets.event.astype(np.int64)
    share = _MAX_CHARACTERS_OF_CLASS / np.bincount(of_class, length).clip(1)
    return np.asarray(
        (length > 0) & (draw(sample.seed, "text", sample.targets.position) < share[of_class])
    )


def _balanced_weights(sample: Sample) -> Floats:
    """Scale the weights to a mean of 1 in each class. That moves only the intercept."""
    weight, of_class = sample.rough_weights, sample.targets.event.astype(np.int64)
    assert weight is not None
    mean = np.bincount(of_class, weight)[of_class] / np.bincount(of_class)[of_class]
    return (weight / mean).astype(np.float32).astype(np.float64)  # as in `Sample.weights`
