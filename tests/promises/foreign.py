"""The stored estimators whose learner is a tree of scikit-learn 1.9."""

import pytest
import sklearn

# From 1.10, scikit-learn cannot unpickle its own older trees, with or without rarecast.
CAN_OPEN = tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 10)


def foreign(name):
    reason = "this scikit-learn cannot open the trees of 1.9"
    return pytest.param(name, marks=pytest.mark.skipif(not CAN_OPEN, reason=reason))
