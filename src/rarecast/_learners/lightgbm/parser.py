"""From a LightGBM booster to a Forest that gives the same raw scores, bit for bit."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Int32s, Ints
from rarecast._core.errors import UsageError
from rarecast._core.jit import kernel
from rarecast._model.trees.arrays import (
    CATEGORY,
    NUMBER,
    NUMBER_OR_ZERO_MISSING,
    ZERO_WIDTH,
    Forest,
    run_starts,
)

if TYPE_CHECKING:
    from lightgbm import Booster

# The fields of LightGBM's `decision_type`.
_IS_CATEGORY, _DEFAULT_LEFT, _MISSING_TYPE = 0b0001, 0b0010, 0b1100
_MISSING_NONE, _MISSING_ZERO = 0b0000, 0b0100


def forest_from_booster(
    booster: "Booster", num_iteration: int | None = None, usual: Floats | None = None
) -> Forest:
    """Return the trees up to an iteration: by default the best one, as ``predict`` does."""
    return forest_from_text(booster.model_to_string(num_iteration=num_iteration), usual)


def read_settings(text: str) -> dict[str, str]:
    """Return the parameters that LightGBM's text form records, under their main names."""
    return dict(re.findall(r"^\[(\w+): (.*)\]$", text[text.index("\nend of trees") :], re.M))


def forest_from_text(text: str, usual: Floats | None = None) -> Forest:
    """Read LightGBM's text form, which is exact and many times quicker than its JSON.

    LightGBM reads a missing value as 0 in a feature that had none in training. ``usual`` gives each
    feature a value to use in place of that 0.
    """
    text = text[: text.index("\nend of trees")]
    if "\nis_linear=1" in text:
        raise UsageError(
            "The model has linear trees, which rarecast cannot score. "
            "Train it with linear_tree=False."
        )

    def field(name: str, dtype: type[np.generic]) -> NDArray[Any]:
        return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), dtype)

    split_counts = field("num_leaves", np.int32) - 1
    decision = field("decision_type", np.uint8)
    is_category = decision & _IS_CATEGORY != 0
    missing_type = decision & _MISSING_TYPE
    number_type = np.where(missing_type == _MISSING_ZERO, NUMBER_OR_ZERO_MISSING, NUMBER)
    threshold = np.where(is_category, 0.0, _widen_zero(field("threshold", np.float64)))
    feature = field("split_feature", np.int32)
    stand_in = 0.0 if usual is None else usual[feature]
    missing_stays = np.where(
        missing_type == _MISSING_NONE, threshold >= stand_in, decision & _DEFAULT_LEFT != 0
    )
    code_counts = np.zeros(len(decision), np.int32)
    code_counts[is_category], codes = _listed_codes(
        field("cat_boundaries", np.int64), field("cat_threshold", np.uint32)
    )
    return Forest(
        split_counts=split_counts,
        parent_leaf=_parents(run_starts(split_counts), field("left_child", np.int32)),
        feature=feature,
        split_type=np.where(is_category, CATEGORY, number_type).astype(np.uint8),
        threshold=threshold,
        missing_stays=missing_stays & ~is_category,
        code_counts=code_counts,
        codes=codes,
        leaf_value=field("leaf_value", np.float64),
        cover=field("leaf_count", np.float32),
    )


def _widen_zero(threshold: Floats) -> Floats:
    """Move thresholds so that tiny values, which LightGBM reads as 0, go the way that 0 goes."""
    edge = np.where(threshold < 0, np.nextafter(-ZERO_WIDTH, -1.0), ZERO_WIDTH)
    return np.where(np.abs(threshold) <= ZERO_WIDTH, edge, threshold)


def _listed_codes(boundaries: Ints, words: NDArray[np.uint32]) -> tuple[Ints, Int32s]:
    """Unpack the bit set of each category split: how many codes it lists, and the codes."""
    lengths = np.diff(boundaries)
    starts = run_starts(lengths[lengths > 0])  # boundaries fall back to 0 at each new tree
    used = np.flatnonzero(words)
    bits = np.unpackbits(words[used].astype("<u4").view(np.uint8), bitorder="little")
    index, bit = np.divmod(np.flatnonzero(bits), 32)
    split = np.searchsorted(starts, used[index], side="right") - 1
    codes = 32 * (used[index] - starts[split]) + bit
    return np.bincount(split, minlength=len(starts) - 1), codes.astype(np.int32)


@kernel
def _parents(starts: Ints, left_child: Int32s) -> Int32s:
    # LightGBM numbers leaves as Forest does, so a split's parent leaf is its leftmost descendant.
    parent = np.empty_like(left_child)
    for tree in range(len(starts) - 1):
        first = starts[tree]
        for split in range(starts[tree + 1] - 1, first - 1, -1):
            left = left_child[split]
            parent[split] = ~left if left < 0 else parent[first + left]
    return parent
