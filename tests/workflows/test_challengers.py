"""Models beside the one in use: each at its own threshold, on the same rows."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rarecast
from tests.synthetic import claims

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread")
TABLE = claims(3000, seed=1)[0].with_columns(
    week=pl.int_range(3000) // 300, card=pl.int_range(3000) % 120, loss=pl.col("a").exp()
)
ONE_PER = "top=9,per=week,one_per=card"


@pytest.fixture(scope="module")
def models():
    table = claims(4000)[0]
    options = {"learner": "logistic", "test_size": 0}
    return rarecast.train(table, "y", ignore="a", **options), rarecast.train(table, "y", **options)


def comparison(report, metric):
    return next(each for each in report.to_dict()["comparisons"] if each["metric"] == metric)


@pytest.mark.filterwarnings("ignore:.*costs-unseen")
@pytest.mark.parametrize(
    "rules",
    [
        ("f1", "min_recall=0.7"),
        ("cost_fp=0.1,cost_fn=loss", "f1"),
        ("f1", "top=20,per=week"),
        (ONE_PER, ONE_PER),
    ],
)
def test_each_gets_the_figures_that_it_gets_alone_and_the_overlap_is_counted(
    models, rules, tmp_path
):
    old, new = (model.retune(threshold=rule) for model, rule in zip(models, rules, strict=True))
    report = old.evaluate(TABLE, against=new, by="region")
    for name, model in (("model", old), ("challenger", new)):
        alone, beside = model.evaluate(TABLE).metrics, report.metrics.filter(model=name)
        if not model.threshold_rule.startswith("cost"):  # it is charged at the first model's costs
            beside = beside.filter(~pl.col("metric").str.contains("cost|money"))
        assert_frame_equal(beside["metric", "estimate"], alone["metric", "estimate"])
    cases = TABLE.with_columns(old=old.predict(TABLE), new=new.predict(TABLE))
    if rules[0] == ONE_PER:
        cases = cases.group_by("week", "card").agg(pl.col("y", "old", "new").any())
    counts = [
        cases.filter(y=True, old=a, new=b).height for a in (True, False) for b in (True, False)
    ]
    [overlap] = report.to_dict()["overlaps"]
    assert [overlap[key] for key in ("both", "only_baseline", "only_model", "neither")] == counts
    # The paired error of a difference in recall is that of McNemar's test.
    lost, gained, events = counts[1], counts[2], sum(counts)
    error = np.sqrt(lost + gained - (gained - lost) ** 2 / events) / events
    recall = comparison(report, "recall")
    assert (recall["upper"] - recall["lower"]) / 3.92 == pytest.approx(error, rel=0.25)
    assert f"catches {gained} that" in " ".join(repr(report).split())
    report.save(tmp_path / "report.md")


def test_costs_are_those_of_the_model_in_use(models):
    old, new = (
        models[0].retune(threshold="cost_fp=1,cost_fn=9"),
        models[1].retune(threshold="top=50"),
    )
    flagged, event = new.predict(TABLE), TABLE["y"].to_numpy()
    costs = old.evaluate(TABLE, against={"new": new}).to_dict()["costs"]
    [total] = [
        each["total"] for each in costs if (each["model"], each["policy"]) == ("new", "rule")
    ]
    assert total == (flagged & ~event).sum() + 9 * (~flagged & event).sum()


def test_a_model_does_not_differ_from_itself(models):
    report = models[1].evaluate(TABLE, against=models[1])
    assert {each["difference"] for each in report.to_dict()["comparisons"]} == {0}
    assert comparison(models[0].evaluate(TABLE, against=models[1]), "roc_auc")["p_value"] < 1e-6


def test_findings_name_their_model_unless_they_hold_for_all(models):
    off = models[1].retune(prevalence=0.3)
    table = TABLE.with_columns(y=pl.when(pl.col("card") > 0).then("y"))
    findings = {f.code: f for f in models[1].evaluate(table, against={"off": off}).findings}
    assert findings["calibration-drift"].message.startswith('Model "off"')
    assert findings["unlabelled-rows"].message.startswith("Rows with no label")


def test_what_cannot_be_compared_is_refused(models):
    old, new = models
    reversed_labels = rarecast.train(claims(2000)[0], "y", learner="logistic", pos_label=False)
    for against, message in (
        (new.retune(threshold=ONE_PER), "one rule for all"),
        (reversed_labels, "same pos_label"),
        ({"model": new}, "Give another"),
        ([new], "a dict of Models"),
    ):
        with pytest.raises(ValueError, match=message):
            old.evaluate(TABLE, against=against)
    with pytest.raises(ValueError, match=r'Model "challenger".*"a"'):
        old.evaluate(TABLE.drop("a"), against=new)
