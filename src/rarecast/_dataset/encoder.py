"""Encoding the rows of a training table, so that no text is scored by a model that has seen it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats, Int32s, Ints
from rarecast._core.hashing import draw
from rarecast._dataset.sample import Sample
from rarecast._dataset.split import Split
from rarecast._features.inputs import Encoder, Schema
from rarecast._features.text.scorer import TextScorer, Weights, scaled_sums
from rarecast._features.text.terms import terms_in_chunks
from rarecast._rows.targets import Targets

INNER_FOLDS = 4
MODELS = INNER_FOLDS + 1  # per fold: one without each inner fold, and one of all the inner folds


@dataclass(frozen=True)
class NestedTextModels:
    """All the models of one text column: those of each validated fold, then the final ones."""

    numbers: Int32s  # each hash bucket's row of weights; 0, which has none, if no text had it
    weights: Weights
    intercepts: Floats
    min_terms: int

    @property
    def final(self) -> TextScorer:
        """The model of all the training rows, which is the one saved."""
        weights = self.weights[:, -1][self.numbers]
        return TextScorer(weights, float(self.intercepts[-1]), self.min_terms)

    def scores(self, texts: pl.Series, models: Ints) -> Floats:
        """Score each text with the models that its row of ``models`` lists."""
        scores, start = np.empty(models.shape), 0
        for terms in terms_in_chunks(texts.to_list()):
            numbers = self.numbers[terms.buckets]
            sums = scaled_sums(numbers, terms.starts, self.weights, self.min_terms)
            rows = slice(start, start + len(sums))
            start = rows.stop
            scores[rows] = np.take_along_axis(sums + self.intercepts, models[rows], axis=1)
        return scores


@dataclass(frozen=True)
class TrainingEncoder:
    """Encodes a training table's rows. A text gets the score of a model that has not seen it."""

    schema: Schema
    split: Split
    texts: dict[int, NestedTextModels]  # by the index of the input

    def rows(self, frame: pl.DataFrame, targets: Targets) -> Sample:
        """Encode the rows, as a sample that keeps them all."""
        fold_ids, seed = self.split.fold_ids(targets), self.split.seed
        everything = np.ones(len(targets), np.bool_)
        if not self.texts:
            return Sample(targets, fold_ids, self._encoder.matrix(frame), everything, 1.0, seed)
        inner = inner_folds(self.split, targets)
        trains = train_masks(self.split, targets, fold_ids)
        models = MODELS * np.arange(len(trains)) + np.where(trains, inner, INNER_FOLDS).T
        names = [self.schema.columns[index].name for index in self.texts]
        scores = [
            text_models.scores(frame[name], models)
            for name, text_models in zip(names, self.texts.values(), strict=True)
        ]
        validated = self.split.validated
        own_fold = np.where(
            np.isin(fold_ids, validated), fold_ids - validated.start, self.split.index_of(None)
        )
        held_out = (by_fold[np.arange(len(by_fold)), own_fold] for by_fold in scores)
        matrix = self._encoder.matrix(frame, dict(zip(self.texts, held_out, strict=True)))
        nested = np.stack(scores, axis=-1)
        return Sample(
            targets,
            fold_ids,
            matrix,
            everything,
            1.0,
            seed,
            text_scores=nested,
            text_inputs=tuple(self.texts),
        )

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.schema)


def inner_folds(split: Split, targets: Targets) -> Ints:
    """Return the inner fold of each row."""
    return (draw(split.seed, "text folds", targets.unit) * INNER_FOLDS).astype(np.int64)


def train_masks(split: Split, targets: Targets, fold_ids: Ints) -> Sequence[Bools]:
    """Mark the training rows of each validated fold, and then of the final model."""
    return [split.train_mask(targets, fold_ids, fold) for fold in (*split.validated, None)]
