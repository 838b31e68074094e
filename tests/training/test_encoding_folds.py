"""With a time, the rows of a burst do not encode each other."""

import numpy as np
from sklearn.metrics import roc_auc_score

from rarecast._dataset.sample import Sample
from rarecast._features.encodings import Encoding
from rarecast._rows.targets import Targets
from rarecast._training.features.fold_data import encoding_rows


def encoded_auc(has_time):
    """Each device makes one burst of five rows with one label, so its code predicts nothing."""
    position = np.arange(5000)
    device, every = position // 5, np.ones(5000, bool)
    event = (np.random.default_rng(0).random(1000) < 0.1)[device]
    targets = Targets(position, event, time=position.astype(float) if has_time else None)
    sample = Sample(targets, position % 5, device[:, None].astype(float), every, 1.0, 0)
    _, values = Encoding("target", 0, 1000).fit(encoding_rows(sample, (), every, bag=0))
    return roc_auc_score(event, values)


def test_a_burst_leaks_into_its_encoding_only_where_no_time_is_known():
    assert encoded_auc(has_time=False) > 0.95
    assert abs(encoded_auc(has_time=True) - 0.5) < 0.05
