"""A design matrix that is used only through its products with vectors."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from rarecast._core.arrays import Floats
from rarecast._learners.linear.basis import ColumnBasis

_MIN_DENSITY = 0.25  # above this share of non-zero rows, a column is faster dense


class Design:
    """A column of ones, and then a column for each coefficient of the bases."""

    def __init__(self, bases: Sequence[ColumnBasis], expands: Sequence[sparse.csr_array]) -> None:
        """Take, for each basis, the matrix from its coefficients to its values."""
        ones = sparse.csr_array(np.ones((1, len(bases[0].indices))))
        columns = sparse.vstack([ones, *map(_columns, bases, expands)], "csr")
        self._is_dense = np.diff(columns.indptr) > _MIN_DENSITY * columns.shape[1]
        self._sparse = columns[np.flatnonzero(~self._is_dense)]
        self._sparse_by_row = self._sparse.T
        columns = columns[np.flatnonzero(self._is_dense)]
        self._dense = columns.toarray()

    def times(self, coefficients: Floats) -> Floats:
        """Return each row's effect."""
        dense, rest = coefficients[self._is_dense], coefficients[~self._is_dense]
        return np.asarray(dense @ self._dense + self._sparse_by_row @ rest)

    def sums(self, weight: Floats) -> Floats:
        """Return each column's weighted sum."""
        return self._joined(self._dense @ weight, self._sparse @ weight)

    def sums_of_squares(self, weight: Floats) -> Floats:
        """Return each column's weighted sum of squares."""
        dense = np.einsum("ji,ji,i->j", self._dense, self._dense, weight)
        return self._joined(dense, self._sparse.power(2) @ weight)

    def _joined(self, dense: Floats, rest: Floats) -> Floats:
        joined = np.empty(len(self._is_dense))
        joined[self._is_dense], joined[~self._is_dense] = dense, rest
        return joined


def _columns(basis: ColumnBasis, expand: sparse.csr_array) -> sparse.csr_array:
    """Return the basis functions' values, as coefficients by rows."""
    rows, entries = basis.indices.shape
    starts = np.arange(0, rows * entries + 1, entries, dtype=np.int32)
    parts = basis.amounts.ravel(), basis.indices.ravel().astype(np.int32), starts
    values = sparse.csc_array(parts, (len(basis.expand), rows))
    return expand.T.tocsr() @ values
