"""The intervals of the money saved, on synthetic rows whose true probabilities are known."""

import numpy as np
import pytest
from scipy.special import expit

import rarecast
from rarecast._evaluation.classification import evaluate_scored
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.money.estimator import estimate_money
from rarecast._evaluation.results import Decisions
from rarecast._metrics.scores import Scored
from rarecast._render.page import report_page
from rarecast._thresholds.rules import parse_rule
from tests.actions import ACTIONS

RULE = parse_rule(ACTIONS)
RUNS = 200


def drawn(rng, rows):
    p = expit(3.2 * rng.normal(size=rows) - 8)
    return Scored(p, rng.random(rows) < p, cost_cells=rng.lognormal(3.5, 1, (rows, 1)))


def saved(scored):
    flags = Flags.of(scored, RULE.costs.cheapest(scored.score, scored.cost_cells))
    return estimate_money(scored, flags, RULE.costs)[1]


def test_the_interval_covers_the_truth_where_a_few_audited_rows_stand_for_the_blocked():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(RUNS):
        rows = drawn(rng, 15_000)
        blocked = rows.score >= 0.3
        seen = ~blocked | (rng.random(15_000) < 0.05)
        audited = saved(rows.reweighted(np.where(blocked, 20.0, 1.0)).take(seen))
        covered += audited.lower <= saved(rows).estimate <= audited.upper
    assert covered >= 0.9 * RUNS


def test_copies_of_a_row_in_one_group_add_money_and_no_certainty():
    rows = drawn(np.random.default_rng(0), 10_000)
    index = np.repeat(np.arange(10_000), 4)
    copies = rows.take(index)
    grouped = Scored(copies.score, copies.event, group=index, cost_cells=copies.cost_cells)
    assert saved(grouped).bounded == pytest.approx([4 * x for x in saved(rows).bounded])


def test_pooling_equal_rows_changes_no_bound():
    costs, rows = parse_rule("cost_fp=1,cost_fn=9").costs, drawn(np.random.default_rng(0), 3000)
    rows = Scored(rows.score.round(2), rows.event)
    single, pooled = (
        [e.bounded for e in estimate_money(s, Flags.of(s, s.score >= 0.1), costs)]
        for s in (rows, rows.pooled())
    )
    np.testing.assert_allclose(pooled, single)


def test_on_noise_no_saving_is_claimed_over_the_best_single_action():
    """Checking costs as much as the events that it stops, so every way to decide is as good."""
    actions = {"pass": [0, 100], "check": [5, 5], "block": [20, 0]}
    claims = lucky = 0
    for rng in map(np.random.default_rng, range(60)):
        event, score = rng.random(2000) < 0.05, rng.uniform(0, 0.1, 2000)
        report = rarecast.evaluate(event, score, threshold=actions, n_resamples=0)
        saving = report.metrics.filter(metric="money_saved_over_best").row(0, named=True)
        lucky, claims = lucky + (saving["estimate"] > 0), claims + (saving["lower"] > 0)
        if saving["lower"] <= 0:
            text = " ".join(str(report).split())
            assert "would do at least as well" in text or "That saving may be chance" in text
    assert lucky >= 5
    assert claims <= 1


def test_unknown_decisions_leave_the_money_and_the_actions_undefined():
    evidence = evaluate_scored(
        {"model": drawn(np.random.default_rng(0), 2000)},
        decisions=Decisions(str(RULE), {"model": None}),
        classes=None,
        costs=RULE.costs,
        flags={"model": Flags.unknown("no row was audited")},
        by=np.arange(2000) % 2,
        n_resamples=0,
    )
    for metric in ("cost", "money_saved", "money_saved_over_best"):
        found = evidence.find(metric)
        assert (found.estimate, found.reason) == (None, "no row was audited")
    assert evidence.decisions.costs == evidence.decisions.actions == ()
    assert "action-unused" not in [finding.code for finding in evidence.findings]
    assert "What the actions achieve is not known" in report_page(evidence)
