"""The first steps of training, for the tests that look at a split or a sample."""

from rarecast import scan_table
from rarecast._core.runner import Threads, silent
from rarecast._dataset.survey import survey
from rarecast._options import TrainOptions
from rarecast._training.features.steps import FeatureSteps


def prepared_with(table, **keywords):
    options = TrainOptions.of({"target": "y", **keywords})
    return FeatureSteps(survey(scan_table(table), options, Threads(), silent), options)(options)
