"""A time at risk together with each of the other options."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

import rarecast
from tests.at_risk.tables import ratios_by, scores
from tests.synthetic import estimate
from tests.times_at_risk import FOLLOW_UP, claims, machines

ROWS = 6000
NO_EVENT = ["0", "running", "sold"]


@dataclass
class Problem:
    table: pl.DataFrame
    true: np.ndarray  # each row's probability
    target: str
    options: dict

    def fit(self, table, **options):
        options = {"learner": "logistic", **self.options, **options}
        return rarecast.train(table, self.target, **options)

    def check(self, model, table, **options):
        """Assert that the risk is true, at both ends, within three standard errors."""
        found = ratios_by(self.true, scores(model, table, **options), self.true, [0.5])
        assert found == pytest.approx(1, abs=0.13)


@pytest.fixture(scope="module", params=["exposure", "duration"])
def problem(request):
    if request.param == "duration":
        return Problem(*machines(ROWS, base=0.3), "status", FOLLOW_UP)
    table, rate = claims(ROWS, base=0.3)
    chance = -np.expm1(-rate * table["years"].to_numpy())
    return Problem(table, chance, "claims", {"exposure": "years"})


def width(report, metric):
    return report.metrics.filter(metric=metric).select(pl.col("upper") - pl.col("lower")).item()


def test_copies_within_a_group_narrow_no_interval(problem):
    once = problem.table[:1500].with_row_index("owner")
    alone = problem.fit(once, ignore="owner").report
    grouped = problem.fit(pl.concat([once] * 4), groups="owner").report
    for metric in ["event_rate", *["expected_over_observed"] * (problem.target == "claims")]:
        assert estimate(grouped, metric) == pytest.approx(estimate(alone, metric), rel=0.05)
        assert width(grouped, metric) == pytest.approx(width(alone, metric), rel=0.25)


def test_with_time_the_latest_rows_are_tested(problem):
    table = problem.table.with_columns(week=pl.int_range(ROWS) // 100)
    model = problem.fit(table, time="week")
    problem.check(model, table)
    assert model.report.to_dict()["rows"] == pytest.approx(ROWS / 5, rel=0.1)
    latest = problem.true[-ROWS // 5 :].mean()
    assert estimate(model.report, "event_rate") == pytest.approx(latest, rel=0.15)


def test_weights_undo_a_sample_of_the_non_events(problem):
    is_quiet = problem.table[problem.target].cast(pl.String).is_in(NO_EVENT)
    is_thinned = (is_quiet & (problem.table["c"] < 0)).to_numpy()
    table = problem.table.with_columns(w=1.0 + 2 * is_thinned)
    table = table.filter(~is_thinned | (np.arange(ROWS) % 3 == 0))
    risk = scores(problem.fit(table, sample_weight="w", calibration="none"), problem.table)
    assert ratios_by(problem.table["c"], risk, problem.true, [0.5]) == pytest.approx(1, abs=0.13)


def test_each_segment_has_its_true_event_rate(problem):
    table = problem.table.with_columns(side=np.where(problem.table["a"] > 0, "high", "low"))
    segments = problem.fit(table, by="side", ignore="side").report.to_dict()["segments"]
    assert {segment["segment"] for segment in segments} == {"high", "low"}
    for segment in segments:
        true = problem.true[(table["side"] == segment["segment"]).to_numpy()].mean()
        [rate] = (each for each in segment["metrics"] if each["metric"] == "event_rate")
        assert rate["estimate"] == pytest.approx(true, abs=0.75 * (rate["upper"] - rate["lower"]))


def test_a_direction_holds_even_against_the_data(problem):
    model = problem.fit(problem.table[:2500], learner="lightgbm", monotone={"a": 1, "b": -1})
    for column, sign in (("a", 1), ("b", -1)):
        rows = problem.table[np.repeat(np.arange(20), 30)]
        rows = rows.with_columns(pl.Series(column, np.tile(np.linspace(-2.5, 2.5, 30), 20)))
        for output in ["probability", *["rate"] * (problem.target == "claims")]:
            steps = sign * np.diff(scores(model, rows, output).reshape(20, 30))
            assert steps.min() >= 0
            assert column == "b" or steps.max() > 0


def test_a_word_that_marks_risky_rows_raises_their_risk(problem):
    random = np.random.default_rng(1)
    words = ["".join(word) for word in random.choice([*"abcdeghiklmo"], (200, 5))]
    notes = random.choice(words, (ROWS, 5)).astype(object)
    is_event = ~problem.table[problem.target].cast(pl.String).is_in(NO_EVENT).to_numpy()
    is_worn = random.random(ROWS) < np.where(is_event, 0.4, 0.05)
    notes[is_worn, 2] = "worn"
    table = problem.table.with_columns(note=pl.Series(map(" ".join, notes)))
    model = problem.fit(table, types={"note": "text"})
    assert scores(model, table).mean() == pytest.approx(problem.true.mean(), rel=0.1)
    worn = table.filter(is_worn)
    unsaid = worn.with_columns(pl.col("note").str.replace("worn", words[0]))
    assert scores(model, worn).mean() > 1.5 * scores(model, unsaid).mean()


def test_a_related_table_stands_in_for_the_column_that_it_holds(problem):
    table = problem.table.with_row_index("key")
    related = {"facts": {"data": table.select("key", "a"), "on": "key"}}
    model = problem.fit(table.drop("a"), related=related)
    problem.check(model, table.drop("a"), related=related)
