"""Actions and money in every workflow, against a row-by-row count."""

import json
import pickle
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rarecast
from benchmarks.acting import cases
from tests.actions import ACTIONS, cheapest, costs_of, priced_payments, total_cost
from tests.queues import MONDAY, ranks_of
from tests.seams import main, scorer_of, set_limits
from tests.synthetic import estimate, in_parts

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples", "one_thread", "rough_charts"),
]
OPTIONS = {"time": "at", "ignore": "card", "learner": "logistic"}
TABLE = priced_payments()
LATER = priced_payments(seed=1).with_columns(pl.col("at") + timedelta(weeks=4))
WEEK, DAY = pl.col("at").dt.truncate("1w"), pl.col("at").dt.date()
FLAGS = [f"--action={name}={costs[0]},{costs[1]}" for name, costs in ACTIONS.items()]


@pytest.fixture(scope="module")
def model(few_resamples, one_thread):
    return rarecast.train(TABLE, "y", threshold=ACTIONS, **OPTIONS)


def actions_of(model, rows, **options):
    return cheapest(model.predict_proba(rows)[:, 1], rows["amount"], **options)


def by_period(report, metric, basis="observed"):
    return report.periods.filter(metric=metric, basis=basis)["estimate"].to_list()


def test_each_row_gets_its_cheapest_action_on_every_path(model, tmp_path):
    expected = actions_of(model, LATER)
    assert set(expected) == set(ACTIONS)
    model.save(tmp_path / "model")
    for copy in (rarecast.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.predict_table(LATER)["action"].to_list() == expected
        assert copy.report.to_dict() == model.report.to_dict()
    assert model.predict(LATER).tolist() == [action != "approve" for action in expected]
    model.predict_file(in_parts(LATER, tmp_path / "parts", 3), tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["action"].to_list() == expected
    records = LATER[:400].with_columns(pl.col("at").cast(pl.String)).to_dicts()
    for reasons in (0, 1):  # the service builds a frame only for reasons
        served = scorer_of(model).score(records, reasons, None)
        assert [answer.action for answer in served] == expected[:400]
    assert "action" not in model.predict_table(LATER, top=5).columns


def test_the_recipe_and_the_rules_text_give_the_same_actions(model):
    again = rarecast.train(TABLE, "y", **json.loads(json.dumps(model.recipe))["options"])
    retuned = model.retune(threshold="f1").retune(threshold=model.threshold_rule)
    for other in (again, retuned):
        assert_frame_equal(other.predict_table(LATER), model.predict_table(LATER))


def test_a_refund_is_decided_and_only_a_row_with_no_cost_is_not(model):
    rows = LATER[:3].with_columns(amount=pl.Series([500.0, -30.0, None]), x=3.0)
    scored = model.predict_table(rows)
    assert scored["action"].to_list() == [*actions_of(model, rows[:2]), None]
    assert scored["probability"].null_count() == 0
    two_way = rarecast.train(
        TABLE.filter(pl.col("amount") > 0), "y", threshold="cost_fp=10,cost_fn=amount", **OPTIONS
    )
    assert two_way.predict_table(rows)["prediction"].to_list() == [True, False, None]
    coded = two_way.predict_table(rows.with_columns(amount=pl.Series([500.0, -9999.0, 1.0])))
    assert coded["prediction"].to_list() == [True, None, False]


def test_shares_and_totals_equal_the_count():
    weight = 1.0 + np.arange(LATER.height) % 3
    table, later = TABLE.with_columns(weight=weight), LATER.with_columns(weight=weight)
    model = rarecast.train(table, "y", threshold=ACTIONS, sample_weight="weight", **OPTIONS)
    report = model.evaluate(later.with_columns(late=MONDAY + timedelta(weeks=5) < WEEK), by="late")
    results, actions = report.to_dict(), actions_of(model, later)
    for found in results["actions"]:
        rows = later.filter(pl.Series(actions) == found["action"])
        counted = rows["weight"].sum(), rows.filter("y")["weight"].sum()
        assert (found["cases"], found["events"]) == counted
        assert found["share"] == pytest.approx(counted[0] / weight.sum())
        assert found["cost"] == pytest.approx(total_cost(found["action"], rows))
    assert [found["action"] for found in results["actions"]] == list(ACTIONS)

    ours, nothing, others = total_cost(actions, later), total_cost("approve", later), [*ACTIONS][1:]
    for_all = min((total_cost(name, later), name) for name in others)
    where_it_pays = min(
        (total_cost(actions_of(model, later, among=("approve", name)), later), name)
        for name in others
    )
    assert {c["policy"]: (round(c["total"], 4), c.get("action")) for c in results["costs"]} == {
        policy: (round(total, 4), name)
        for policy, (total, name) in {
            "rule": (ours, None),
            "flag_nothing": (nothing, "approve"),
            "flag_everything": for_all,
            "one_action": where_it_pays,
        }.items()
    }
    found = [estimate(report, m) for m in ("cost", "money_saved", "money_saved_over_best")]
    assert found == pytest.approx([ours, nothing - ours, min(nothing, for_all[0]) - ours])
    in_segments = (m for segment in results["segments"] for m in segment["metrics"])
    assert sum(m["estimate"] for m in in_segments if m["metric"] == "cost") == pytest.approx(ours)


def test_two_actions_are_the_two_way_rule(model):
    named = {"pass": [0, "15 + amount"], "flag": ["2 - 0.001 * amount", 0]}
    rules = named, "cost_fp=2 - 0.001 * amount,cost_fn=15 + amount"
    assert_frame_equal(*(model.evaluate(LATER, threshold=rule).metrics for rule in rules))


def test_fixed_costs_need_no_rows_and_stay_exact_in_a_long_table(model, monkeypatch):
    fixed = model.retune(threshold={name: list(costs) for name, costs in costs_of(50).items()})
    assert sum(found["cases"] for found in fixed.report.to_dict()["actions"]) > 4000
    actions = cheapest(fixed.predict_proba(LATER)[:, 1], [50] * LATER.height)
    assert fixed.predict_table(LATER)["action"].to_list() == actions
    set_limits(monkeypatch, exact_rows=100, pooling_steps=2)
    total = total_cost(actions, LATER.with_columns(amount=50))
    assert estimate(fixed.evaluate(LATER), "cost") == pytest.approx(total)


def test_challengers_are_charged_by_the_names_of_their_actions(model):
    fewer = {name: ACTIONS[name] for name in ("approve", "block", "step_up")}
    against = {"fewer": model.retune(threshold=fewer), "flags": model.retune(threshold=0.2)}
    report = model.evaluate(LATER, against=against)
    expected = total_cost(actions_of(model, LATER, among=fewer), LATER)
    assert estimate(report, "cost", "fewer") == pytest.approx(expected)
    assert estimate(report, "cost", "flags") is None
    assert "action-unused" not in [finding.code for finding in report.findings]
    assert f"Its actions cost {expected:,.0f}" in " ".join(str(report).split())


def test_monitoring_has_the_expected_and_the_observed_cost_of_each_period(model):
    report, expected, observed = model.monitor(LATER, every="1w"), [], []
    for rows in LATER.with_columns(week=WEEK).partition_by("week"):
        actions, p = actions_of(model, rows), model.predict_proba(rows)[:, 1]
        observed.append(total_cost(actions, rows))
        weighted = (rows.with_columns(y=y, weight=w) for y, w in ((True, p), (False, 1 - p)))
        expected.append(sum(total_cost(actions, outcome) for outcome in weighted))
    assert by_period(report, "cost") == pytest.approx(observed)
    assert by_period(report, "cost", "expected") == pytest.approx(expected)


def test_monitoring_has_the_share_of_each_action_in_each_period(model, tmp_path):
    report, weeks = (
        model.monitor(LATER, every="1w"),
        LATER.with_columns(week=WEEK).partition_by("week"),
    )
    for action in ACTIONS:
        shares = [actions_of(model, rows).count(action) / rows.height for rows in weeks]
        assert by_period(report, f"share_{action}", "expected") == pytest.approx(shares)
    report.save(tmp_path / "page.html")
    assert "The share of each action" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("rule", [0.2, "cost_fp=1,cost_fn=1000", "top=8,per=1"])
def test_a_challenger_is_charged_the_baselines_costs_on_the_latest_rows_too(rule):
    past, later = (cases(0, 8000, 100, start, -3.5).drop("truth", "reported") for start in (0, 100))
    options = {"time": "day", "learner": "logistic", "threshold": "cost_fp=5,cost_fn=amount"}
    baseline = rarecast.train(past, "fraud", **options)
    challenger = baseline.retune(threshold=rule)
    section = baseline.evaluate(later, against=challenger)._evidence.corroboration
    latest = later.with_columns(flagged=challenger.predict_table(later)["prediction"]).filter(
        pl.col("day") >= pl.col("day").filter(fraud=1).sort().tail(150).first()
    )
    saved = latest.select(pl.col("flagged") * pl.when(fraud=1).then("amount").otherwise(-5)).sum()
    [estimated] = (
        e for e in section.latest if (e.model, e.metric) == ("challenger", "money_saved")
    )
    assert estimated.estimate == pytest.approx(saved.item())


@pytest.mark.parametrize("entity", ["", ",one_per=card"])
def test_a_queue_with_costs_ranks_by_expected_saving(entity, tmp_path):
    rule = f"top=8,per=1d{entity},cost_fp=1,cost_fn=amount"
    model = rarecast.train(TABLE, "y", threshold=rule, **OPTIONS)
    p, amount, y = model.predict_proba(LATER)[:, 1], *LATER["amount", "y"]
    amount, y, cards = amount.to_numpy(), y.to_numpy(), LATER["card"] if entity else [None] * len(p)
    ranks = ranks_of(p * amount - (1 - p), LATER.select(DAY).to_series(), cards)
    assert model.predict_table(LATER)["rank"].to_list() == ranks
    flagged = np.array([rank is not None and rank <= 8 for rank in ranks])
    cost, risk = (np.where(flagged, 1 - event, event * amount).sum() for event in (1.0 * y, p))

    report = model.evaluate(in_parts(LATER, tmp_path / "parts", 3))
    assert estimate(report, "money_saved") == pytest.approx(amount[y].sum() - cost)
    monitored = model.monitor(LATER, every="1w")
    assert sum(by_period(monitored, "cost")) == pytest.approx(cost)
    assert sum(by_period(monitored, "cost", "expected")) == pytest.approx(risk)
    backtest = rarecast.backtest(TABLE, "y", every="1w", periods=1, threshold=rule, **OPTIONS)
    for measured in (model.report, model.retune(LATER).report, backtest):
        assert estimate(measured, "money_saved") > 0
        assert "How much money does it save?" in str(measured)
        measured.save(tmp_path / "report.html")
    assert model.retune(threshold=rule).predict_table(LATER)["rank"].to_list() == ranks


def test_a_row_with_no_cost_takes_no_place_in_a_queue(model):
    queue = model.retune(threshold="top=2,cost_fn=amount")
    rows = LATER[:4].with_columns(amount=pl.Series([None, -5.0, -900.0, -50.0]), x=1.0, other=0.0)
    scored = queue.predict_table(rows, allow="out-of-range")
    assert scored["rank"].to_list() == [None, 1, 3, 2]
    assert scored["prediction"].to_list() == [None, True, False, True]


def test_a_backtest_gives_every_row_of_its_periods_and_their_costs(tmp_path):
    table = TABLE.sample(fraction=1, shuffle=True, seed=0)
    table = table.with_columns(y=pl.when(pl.int_range(table.height) % 50 > 0).then("y"))
    parts = in_parts(table, tmp_path / "parts", 3)
    report = rarecast.backtest(parts, "y", every="1w", periods=2, threshold=ACTIONS, **OPTIONS)
    scored = report.scored_rows(keep=["at", "amount", "y"])
    tested = table.with_row_index("row").filter(MONDAY + timedelta(weeks=2) <= WEEK)
    expected = tested.select("row", WEEK.alias("period"), "at", "amount", "y").sort("period", "row")
    assert_frame_equal(scored[:, :5], expected, check_dtypes=False)
    assert scored["y"].null_count() > 20
    assert scored["action"].to_list() == cheapest(scored["probability"], scored["amount"])
    periods = scored.drop_nulls("y").partition_by("period")
    costs = [total_cost(rows["action"], rows) for rows in periods]
    assert by_period(report, "cost") == pytest.approx(costs)
    assert estimate(report, "cost") == pytest.approx(sum(costs))
    with pytest.raises(rarecast.UsageError, match="a pickle loses them"):
        pickle.loads(pickle.dumps(report)).scored_rows()


def test_a_backtests_rows_are_scored_with_their_history():
    options = OPTIONS | {"ignore": (), "entities": "card", "threshold": "cost_fp=1,cost_fn=9"}
    table = TABLE.with_columns(
        y=pl.col("y") | (pl.col("x").shift().over("card") > 2).fill_null(False)
    )
    report = rarecast.backtest(table, "y", every="1w", periods=1, **options)
    assert any(name.startswith("card: ") for name in report.to_dict()["importance"])
    y, flagged = report.scored_rows(keep="y")["y", "prediction"]
    assert by_period(report, "cost") == [(flagged & ~y).sum() + 9 * (y & ~flagged).sum()]


def test_the_commands_take_actions(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.write_parquet("t.parquet")
    recipe = ["t.parquet", "--target=y", "--time=at", "--ignore=card", "--learner=logistic", *FLAGS]
    assert main(["train", *recipe, "-o", "m"]) == 0
    assert rarecast.load("m").threshold_rule == model.threshold_rule
    assert main(["backtest", *recipe, "--every=1w", "--periods=1", "-o", "s.csv", "--keep=y"]) == 0
    written = pl.read_csv("s.csv")
    assert written.columns == ["row", "period", "y", "probability", "prediction", "action"]
    assert written["row"].to_list() == list(range(TABLE.height))[-written.height :]

    scores = LATER.with_columns(p=model.predict_proba(LATER)[:, 1])
    scores.rename({"amount": "net, in €"}).write_parquet("p.parquet")
    flags = [flag.replace("amount", '"net, in €"') for flag in FLAGS]
    capsys.readouterr()
    assert main(["evaluate", "p.parquet", "--target=y", "--probability=p", "--json", *flags]) == 0
    total = json.loads(capsys.readouterr().out)["costs"][0]["total"]
    assert total == pytest.approx(total_cost(actions_of(model, LATER), LATER))


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--action=hold=1,__import__('pathlib').Path('ran').touch()", "cannot be read"),
        ("--action=hold=1,2*amont", 'Did you mean "amount"'),
        ("--action=hold=1", "not of the form"),
        ("--action=block=1,0", "given twice"),
        ("--threshold=f1", "Give one of the two"),
    ],
)
def test_a_bad_rule_writes_nothing_and_runs_nothing(flag, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.write_parquet("t.parquet")
    assert main(["train", "t.parquet", "--target=y", *FLAGS, flag, "-o", "m", "--report=r.md"]) != 0
    assert cause in " ".join(capsys.readouterr().err.split())
    assert [path.name for path in tmp_path.iterdir()] == ["t.parquet"]


def test_an_action_that_is_never_the_cheapest_gets_a_note(model):
    report = model.evaluate(LATER, threshold=ACTIONS | {"call": [1000, 1000]})
    [note] = [finding for finding in report.findings if finding.code == "action-unused"]
    assert (note.level, '"call"' in note.message) == ("info", True)
    assert "action-unused" not in [finding.code for finding in model.evaluate(LATER).findings]


def test_the_names_of_actions_stay_text(model, tmp_path):
    names = ["=1+1", "<script>alert(1)</script>", "[a](b)|*c*", "{0}"]
    odd = model.retune(LATER, threshold=dict(zip(names, ACTIONS.values(), strict=True)))
    odd.predict_file(LATER, tmp_path / "out.csv")
    assert set(pl.read_csv(tmp_path / "out.csv")["action"]) == {"'=1+1", *names[1:]}
    for file, markup, text in (("r.html", "<script>a", "&lt;"), ("r.md", "[a](b)", r"\[a\](b)\|")):
        odd.report.save(tmp_path / file)
        written = (tmp_path / file).read_text(encoding="utf-8")
        assert markup not in written
        assert text in written
