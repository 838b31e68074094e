"""From a surveyed table to one that is ready to fit: the split, text, history and times at risk."""

from rarecast._dataset.prepare import PreparedData, prepare
from rarecast._dataset.survey import Survey
from rarecast._options import TrainOptions
from rarecast._training.at_risk.exposure import with_exposure
from rarecast._training.at_risk.hazards import with_hazards
from rarecast._training.features.history import HistoryStep
from rarecast._training.features.text import with_text_models


class FeatureSteps:
    """Prepares one table any number of times, and reuses what it has read of the table."""

    def __init__(self, survey: Survey, options: TrainOptions) -> None:
        self._survey, self._history = survey, HistoryStep(survey, options)

    def __call__(self, options: TrainOptions) -> PreparedData:
        """Split the table, and add the inputs that are learnt from its training rows."""
        data = self._history(with_text_models(prepare(self._survey, options)))
        return with_hazards(with_exposure(data, self._survey.source.allow))
