"""Wrong times at risk, the old workarounds, and options that cannot go together."""

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError, UsageError
from tests.at_risk.tables import censored_at, scores, with_cell
from tests.seams import main
from tests.synthetic import codes
from tests.times_at_risk import FOLLOW_UP, claims, machines

POLICIES, MACHINES = claims(1500, base=0.2)[0], machines(1500, base=0.2)[0]
AS_TEXT = POLICIES.cast({"claims": pl.String})
ENDED = MACHINES.with_columns(failed=pl.col("status") == "failed").drop("status")
COUNTED = "--target claims --exposure years"
FOLLOWED = "--target status --pos-label failed --duration days --horizon 365 --competing sold"

WRONG = {
    "missing exposure": (with_cell(POLICIES, 7, years=None), COUNTED, ['"years"', "no number"]),
    "negative exposure": (with_cell(POLICIES, 7, years=-0.5), COUNTED, ['"years"', "found -0.5"]),
    "infinite exposure": (
        with_cell(POLICIES, 7, years=np.inf),
        COUNTED,
        ['"years"', "its exposure"],
    ),
    "a claim in no time": (
        with_cell(POLICIES, 7, years=0.0, claims=1),
        COUNTED,
        ['"years"', "found 0.", "has an event"],
    ),
    "half a claim": (with_cell(AS_TEXT, 7, claims="1.5"), COUNTED, ['"1.5"', "whole number"]),
    "negative count": (with_cell(AS_TEXT, 7, claims="-2"), COUNTED, ['"-2"', "whole number"]),
    "missing duration": (with_cell(MACHINES, 7, days=None), FOLLOWED, ['"days"', "no number"]),
    "negative duration": (with_cell(MACHINES, 7, days=-3.0), FOLLOWED, ['"days"', "found -3"]),
    "a failure in no time": (
        with_cell(MACHINES, 7, days=0.0, status="failed"),
        FOLLOWED,
        ['"days"', "found 0.", "has an event"],
    ),
}
WRONG_AS_A_WHOLE = {
    "far horizon": (MACHINES, FOLLOWED.replace("365", "900"), ["only 0 rows", "--horizon"]),
    "near horizon": (MACHINES, FOLLOWED.replace("365", "1e-9"), ["holds 0 events"]),
    "absent cause": (MACHINES, FOLLOWED.replace("sold", "solt"), ['names "solt"', 'mean "sold"']),
    "the event competes": (
        MACHINES,
        f"{FOLLOWED} --competing failed",
        ['"failed" is the event'],
    ),
    "unclear event": (MACHINES, "--target status --duration days --horizon 365", ["--pos-label"]),
    "no count of 0": (
        POLICIES.with_columns(pl.col("claims") + 1),
        COUNTED,
        ["no row has a count of 0"],
    ),
    "counts with no exposure": (POLICIES, "--target claims", ["--exposure"]),
    "ends with no duration": (MACHINES, "--target status", ["--duration"]),
    "a duration as a feature": (
        ENDED.rename({"days": "follow_up_days"}),
        "--target failed",
        ["--duration", "time-to-event"],
    ),
}


@pytest.mark.parametrize("name", [*WRONG, *WRONG_AS_A_WHOLE])
def test_a_wrong_table_is_explained_and_nothing_is_written(name, tmp_path, monkeypatch, capsys):
    table, options, words = (WRONG | WRONG_AS_A_WHOLE)[name]
    monkeypatch.chdir(tmp_path)
    table.write_csv("t.csv")
    assert main(f"train t.csv {options} -o model --report report.html".split()) == 1
    message = " ".join(capsys.readouterr().err.split())
    for word in [*words, "line 9"] if name in WRONG else words:
        assert word in message
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


@pytest.mark.parametrize("name", WRONG)
def test_evaluate_refuses_the_same_cells(name, of_claims, of_failures):
    table, options, words = WRONG[name]
    with pytest.raises(DataError) as caught:
        (of_claims if options == COUNTED else of_failures).evaluate(table, allow="seen-rows")
    assert all(word in str(caught.value) for word in words)


def test_no_time_and_no_event_is_no_fault():
    idle = POLICIES[:50].with_columns(years=0.0, claims=0).cast(POLICIES.schema)
    model = rarecast.train(
        pl.concat([POLICIES, idle]), "claims", exposure="years", learner="logistic"
    )
    assert scores(model, idle).max() < 1e-6
    assert scores(model, idle, "rate") == pytest.approx(scores(model, POLICIES[:50], "rate"))


def test_a_horizon_that_few_reach_is_refused_and_the_suggested_one_works():
    table = censored_at(MACHINES, np.where(np.arange(MACHINES.height) < 40, np.inf, 200))
    reaching = (table["days"] >= 365).sum()
    with pytest.raises(DataError, match=f"only {reaching} rows .* such as 200,") as caught:
        rarecast.train(table, "status", **FOLLOW_UP)
    assert caught.value.code == "horizon-unreached"
    model = rarecast.train(table, "status", learner="logistic", **FOLLOW_UP | {"horizon": 200})
    assert model.report.curve("incidence")["time"].max() == 200


def test_a_time_to_the_event_is_known_by_its_values_and_can_be_allowed():
    table = ENDED.rename({"days": "x"})
    with pytest.raises(DataError, match=r'"x" looks like the time .* \(--duration\)') as caught:
        rarecast.train(table, "failed")
    assert caught.value.code == "time-to-event"
    allowed = rarecast.train(table, "failed", learner="logistic", allow="time-to-event")
    assert codes(allowed)["time-to-event"].level == "info"


def test_a_duration_given_as_an_exposure_is_refused():
    table = machines(20_000, base=0.2, follows=0)[0].with_columns(pl.col("status") == "failed")
    with pytest.raises(DataError, match=r"duration \(--duration\) in place of exposure"):
        rarecast.train(table, "status", exposure="days", learner="logistic")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"duration": "days"}, r"duration needs .* \(--horizon\)"),
        ({"horizon": 365}, r"horizon needs .* \(--duration\)"),
        ({"competing": "sold"}, r"competing needs .* \(--duration\)"),
        ({"exposure": "days", "horizon": 365}, r"horizon needs .* \(--duration\)"),
        (FOLLOW_UP | {"exposure": "a"}, "exposure cannot be combined with duration"),
        (
            FOLLOW_UP | {"time": "a", "label_time": "b"},
            "duration cannot be combined with label_time",
        ),
        (FOLLOW_UP | {"blocked": "b"}, "duration cannot be combined with blocked"),
        (
            {"exposure": "days", "time": "a", "label_time": "b"},
            "exposure cannot be combined with label_time",
        ),
        ({"exposure": "days", "blocked": "b"}, "exposure cannot be combined with blocked"),
        *(
            (FOLLOW_UP | {"horizon": h}, "Give a number above 0")
            for h in (0, -1, np.inf, np.nan, True, "1y")
        ),
    ],
)
def test_options_that_cannot_work_are_refused_by_name(options, message):
    with pytest.raises(UsageError, match=message):
        rarecast.train(MACHINES, "status", **options)


def test_a_time_at_risk_can_have_no_direction():
    with pytest.raises(UsageError, match='monotone names "years"'):
        rarecast.train(POLICIES, "claims", exposure="years", monotone={"years": 1})
    with pytest.raises(UsageError, match='monotone names "days"'):
        rarecast.train(MACHINES, "status", monotone={"days": 1}, **FOLLOW_UP)


def test_models_of_different_horizons_are_not_compared(of_failures):
    other = rarecast.train(MACHINES, "status", learner="logistic", **FOLLOW_UP | {"horizon": 180})
    with pytest.raises(UsageError, match=r'within 365 of "days".* within 180 of "days"'):
        of_failures.evaluate(machines(1000, 5)[0], against={"sooner": other})


def test_labels_are_not_judged_without_their_durations(of_failures):
    table = machines(1500, 5, base=0.2)[0]
    with pytest.raises(DataError, match=r'"days".* The labels need the durations'):
        of_failures.evaluate(table.drop("days"))
    with pytest.raises(DataError, match="followed for too little of the horizon"):
        of_failures.evaluate(table.with_columns(pl.col("days") / 365))


@pytest.mark.parametrize("years", [None, -1.0, np.inf])
def test_a_row_with_no_exposure_gets_no_score(of_claims, years):
    with pytest.warns(rarecast.DataWarning, match="exposure is missing, negative or infinite"):
        scored = of_claims.predict_table(with_cell(POLICIES[:200], 1, years=years))
    assert scored.row(1) == (None, None, None)
    assert scored.null_count().row(0) == (1, 1, 1)
