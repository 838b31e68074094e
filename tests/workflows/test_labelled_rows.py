"""Labelled rows that would flatter a finished model: those it has seen, or without weights."""

import numpy as np
import polars as pl
import pytest

import rarecast
from tests.synthetic import claims

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples", "one_thread"),
]
OLD, NEW = claims(3000)[0], claims(3000, seed=1)[0]


def fit(table, **options):
    return rarecast.train(table, "y", learner="logistic", **options)


def refused(code, call, *arguments, **options):
    """Check that a call is refused, and that allow turns the refusal into a note."""
    with pytest.raises(rarecast.DataError) as caught:
        call(*arguments, **options)
    assert caught.value.code == code
    result = call(*arguments, **options, allow=code)
    findings = getattr(result, "report", result).findings
    assert {finding.level for finding in findings if finding.code == code} == {"info"}
    return str(caught.value)


@pytest.fixture(scope="module")
def model():
    return fit(OLD)


def test_training_rows_are_refused(model):
    mixed = pl.concat([OLD[:1000], NEW])
    assert "trained on" in refused("seen-rows", model.evaluate, mixed)
    refused("seen-rows", model.retune, mixed)
    assert 'Model "old"' in refused("seen-rows", fit(NEW).evaluate, OLD, against={"old": model})
    refused("seen-rows", rarecast.compare, OLD, "y", test=mixed, learner="logistic")


def test_tuning_rows_cannot_measure_a_model_but_can_tune_it_again(model):
    tuned = model.retune(NEW[:2000])
    assert "tuned on" in refused("seen-rows", tuned.evaluate, NEW)
    assert np.array_equal(
        tuned.retune(NEW).predict_proba(OLD), model.retune(NEW).predict_proba(OLD)
    )


def test_a_few_matching_rows_are_not_refused(model):
    model.evaluate(pl.concat([OLD.filter("y")[:4], NEW[:40]]))
    model.evaluate(pl.concat([OLD[:60], NEW]))


def test_rows_that_repeat_as_often_as_in_training_are_new_but_the_table_itself_is_not():
    rows = pl.concat([OLD, OLD[:900]]).sample(fraction=1, shuffle=True, seed=0)
    fit(rows[:3000]).evaluate(rows[3000:])
    refused("seen-rows", fit(pl.concat([OLD] * 2)).evaluate, OLD)


def test_rows_without_weights_are_refused_only_if_they_look_sampled():
    def sampled(table):
        return table.filter(pl.col("y") | (pl.int_range(pl.len()) % 5 == 0))

    model = fit(sampled(OLD).with_columns(w=5 - 4 * pl.col("y")), sample_weight="w")
    levels = {finding.code: finding.level for finding in model.evaluate(NEW).findings}
    assert levels["weights-absent"] == "info"
    assert '"w"' in refused("weights-absent", model.evaluate, sampled(NEW))
    refused("weights-absent", model.retune, sampled(NEW))
    refused(
        "weights-absent", model.monitor, sampled(NEW).with_row_index("day"), time="day", every=400
    )
