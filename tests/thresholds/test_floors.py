import re

import numpy as np
import pytest
from msgspec import structs
from scipy import stats
from scipy.special import ndtr

from rarecast import DataError
from rarecast._calibration.fit import fit_calibration
from rarecast._metrics.scores import Scored
from rarecast._thresholds.choose import decide

RATE, SEPARATION = 0.05, 2.5
FLOORS = ["min_precision=0.6", "min_recall=0.8", "max_fpr=0.05"]


def independent(random, rows=2_000, rate=RATE):
    event = random.random(rows) < rate
    return Scored(random.normal(size=rows) + SEPARATION * event, event)


def case_control(random):
    """Draw a sample rich in events, weighted back to the population."""
    rows = independent(random, rate=0.3)
    return structs.replace(rows, weight=np.where(rows.event, RATE / 0.3, (1 - RATE) / 0.7))


def unequally_sampled(random):
    """Keep each row with its own probability, and weight it by the inverse."""
    rows = independent(random, 8_000)
    chance = random.choice([0.1, 0.3, 1.0], 8_000)
    return structs.replace(rows, weight=1 / chance).take(random.random(8_000) < chance)


def grouped(random):
    """Draw groups of five rows that share a label and most of their score."""
    shared, group = independent(random, 1_500), np.repeat(np.arange(1_500), 5)
    event = shared.event[group]
    noise = 0.9 * (shared.score[group] - SEPARATION * event) + 0.19**0.5 * random.normal(size=7_500)
    return Scored(noise + SEPARATION * event, event, group=group)


def is_missed(decision):
    recall, fpr = ndtr(SEPARATION - decision.threshold), ndtr(-decision.threshold)
    if decision.rule.startswith("max_fpr"):
        return fpr > decision.promised
    precision = RATE * recall / (RATE * recall + (1 - RATE) * fpr)
    return (recall if "recall" in decision.rule else precision) < decision.promised


def miss_rate(rule, draw, runs=200):
    random = np.random.default_rng(1)
    return np.mean([is_missed(decide(rule, draw(random), fallback=True)[0]) for _ in range(runs)])


@pytest.mark.parametrize("draw", [independent, case_control, unequally_sampled, grouped])
@pytest.mark.parametrize("rule", FLOORS)
def test_a_floor_holds_nine_times_in_ten_and_is_not_too_conservative(rule, draw):
    assert 0.015 <= miss_rate(rule, draw) <= 0.14  # 10% and two Monte Carlo errors


@pytest.mark.parametrize("rule", FLOORS)
def test_a_floor_is_missed_too_often_without_confidence_or_without_groups(rule):
    assert miss_rate(f"{rule},confidence=none", independent) > 0.3
    assert miss_rate(rule, lambda random: structs.replace(grouped(random), group=None)) > 0.14


@pytest.mark.parametrize("confidence", [0.8, 0.9, 0.99])
def test_recall_and_false_positives_stop_at_the_exact_binomial_rank(confidence):
    rows = independent(np.random.default_rng(2))
    events, non_events = np.sort(rows.score[rows.event]), np.sort(rows.score[~rows.event])

    def most_errors(n, rate):
        return np.flatnonzero(stats.binom.cdf(np.arange(n), n, rate) <= 1 - confidence)[-1]

    recall = decide(f"min_recall=0.8,confidence={confidence}", rows)[0].threshold
    assert recall == events[most_errors(len(events), 0.2)]
    fpr = decide(f"max_fpr=0.05,confidence={confidence}", rows)[0].threshold
    assert fpr == rows.score[rows.score > non_events[-1 - most_errors(len(non_events), 0.05)]].min()


def test_with_many_events_the_precision_test_is_as_powerful_as_a_single_test():
    rows = independent(np.random.default_rng(3), 50_000)
    order = np.argsort(-rows.score)
    tp, flagged = np.cumsum(rows.event[order]), np.arange(1, 50_001)
    passes = stats.binom.sf(tp - 1, flagged, 0.6) <= 0.1
    found = np.count_nonzero(rows.score >= decide("min_precision=0.6", rows)[0].threshold)
    assert passes[found - 1]
    assert found >= 0.99 * flagged[passes].max()


@pytest.mark.parametrize("rule", FLOORS)
def test_scaled_weights_and_pooling_give_the_same_threshold(rule):
    rows = unequally_sampled(np.random.default_rng(4))
    same = [rows, rows.pooled(), structs.replace(rows, weight=rows.weight * 1024)]
    assert len({decide(rule, each)[0].threshold for each in same}) == 1


@pytest.mark.parametrize("rule", FLOORS)
def test_stored_design_effects_replace_the_groups_of_pooled_scores(rule):
    rows = grouped(np.random.default_rng(5))
    kept = decide("f1", rows)[0].design_effects
    with_groups = decide(rule, rows)[0].threshold
    assert decide(rule, rows.pooled(), design_effects=kept)[0].threshold == with_groups
    assert decide(rule, rows.pooled())[0].threshold != with_groups


def test_an_unsupported_floor_names_one_that_works_and_the_events_it_lacks():
    rows = Scored(np.arange(120.0), np.arange(120) >= 100)
    with pytest.raises(DataError, match=r"from 20 events.* support is min_recall=0\.89\.") as error:
        decide("min_recall=0.99", rows)
    # 0.99 ** 230 is the first power below 0.1, and 0.1 ** (1 / 20) is 0.891.
    assert 210 <= int(re.search(r"about (\d+) more events", str(error.value))[1]) <= 230
    assert decide("min_recall=0.89", rows)[0].promised == 0.89


def test_falling_back_keeps_the_best_floor_and_says_so():
    rows = independent(np.random.default_rng(6))
    decision, [finding] = decide("min_precision=0.99", rows, fallback=True)
    assert (finding.code, finding.level) == ("floor-not-supported", "info")
    assert decision.threshold == decide(decision.promise, rows)[0].threshold
    with pytest.raises(DataError):
        decide(f"min_precision={decision.promised + 0.01}", rows)


def test_more_rows_are_not_advised_for_uninformative_scores():
    random = np.random.default_rng(7)
    with pytest.raises(DataError, match="unlikely to help"):
        decide("min_precision=0.8", Scored(random.random(5_000), random.random(5_000) < 0.02))


def test_one_event_still_gives_a_model_a_threshold():
    rows = Scored(np.arange(50) / 50, np.arange(50) == 20)
    for rule in [*FLOORS, "min_recall=1", "max_fpr=0"]:
        assert 0 <= decide(rule, rows, fallback=True)[0].threshold <= 1


def test_isotonic_calibration_of_noise_does_not_support_a_precision_floor():
    missed = 0
    for seed in range(150):
        random = np.random.default_rng(seed)
        noise = Scored(random.normal(size=1500), random.random(1500) < 0.05)
        steps = noise.with_score(fit_calibration(noise, "isotonic").apply(noise.score))
        decision, _ = decide("min_precision=0.3", steps, fallback=True, log_odds=noise.score)
        missed += (decision.promised or 0) > 0.05
    assert missed <= 15
