import numpy as np
import polars as pl
import pytest

from rarecast import DataError, UsageError, choose_threshold
from rarecast._metrics.scores import Scored
from rarecast._thresholds.choose import decide

RULE = "cost_fp=5,cost_fn=amount"
RANDOM = np.random.default_rng(0)
P = RANDOM.beta(1, 20, 5_000)
EVENT = RANDOM.random(5_000) < P
AMOUNT = RANDOM.lognormal(4, 1, 5_000)


def priced(cost, p=P, event=EVENT):
    return Scored(p, event, cost_cells=np.asarray(cost)[:, None])


@pytest.mark.parametrize("rule", ["cost_fp=-5,cost_fn=5", {"pass": [0, 9], "block": [1, 0]}])
def test_only_two_positive_costs_give_a_threshold(rule):
    with pytest.raises(UsageError, match="only two positive costs"):
        choose_threshold(EVENT, P, rule)


def test_fixed_costs_cut_where_the_expected_losses_meet():
    assert choose_threshold(EVENT, P, "cost_fp=5,cost_fn=95") == 0.05


def test_a_cost_column_gives_each_row_its_cheaper_action():
    decision, _ = decide(RULE, priced(AMOUNT))
    assert decision.threshold is None
    cheaper = np.argmin([P * AMOUNT, (1 - P) * 5], axis=0)
    np.testing.assert_array_equal(decision.flag(P, AMOUNT[:, None]), cheaper)


@pytest.mark.parametrize(
    "cost",
    [
        AMOUNT * EVENT,
        AMOUNT * ~EVENT,
        AMOUNT * EVENT * (AMOUNT > 30),
        AMOUNT + 1e5 * EVENT,
    ],
)
def test_a_cost_that_leaks_the_label_is_refused(cost):
    with pytest.raises(DataError, match=r'"amount".*after the outcome'):
        decide(RULE, priced(cost))


@pytest.mark.parametrize(
    "cost", [AMOUNT * (1 + 9 * EVENT), np.full(5_000, 7.0), AMOUNT * (P > 0.1)]
)
def test_a_cost_that_only_correlates_with_the_label_is_accepted(cost):
    assert decide(RULE, priced(cost))[0].rule == RULE


def test_the_claim_amount_of_car_claims_is_refused_and_the_vehicle_value_is_not(shared):
    [path] = [p for p in shared.glob("tables/car_claims.*") if ".original." not in p.name]
    table = pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_csv(path)
    p, event = np.full(table.height, 0.07), table["clm"].to_numpy() == 1
    assert decide(RULE, priced(table["veh_value"], p, event))[0].rule == RULE
    with pytest.raises(DataError, match="after the outcome"):
        decide(RULE, priced(table["claimcst0"], p, event))
