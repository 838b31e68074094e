from functools import cache

import msgspec
import numpy as np
import pytest

from rarecast._core.column import Column
from rarecast._drift.bins import MISSING
from rarecast._drift.findings import drift_findings
from rarecast._drift.reference import build_reference, detect_drift, drift_counts
from rarecast._features.inputs import Input, Schema

REGIONS, SHOPS = ("north", "south", "east", "west", ""), tuple(f"shop {n}" for n in range(3_000))
NUMBERS = ["amount", "age", "refund", "flag", "constant", "sparse", *(f"x{n}" for n in range(50))]
SCHEMA = Schema(
    (
        *(Input(Column(name, "number")) for name in NUMBERS),
        Input(Column("region", "category"), REGIONS),
        Input(Column("shop", "category"), SHOPS),
        Input(Column("day", "date")),
    )
)
AT = {each.column.name: index for index, each in enumerate(SCHEMA.inputs)}


def population(seed, rows, month=0):
    random = np.random.default_rng(seed)
    special = {
        "amount": random.lognormal(4, 1, rows),
        "age": random.integers(18, 80, rows),
        "refund": random.lognormal(2, 1, rows) * (random.random(rows) < 0.1),
        "flag": random.random(rows) < 0.002,
        "constant": np.full(rows, 0.1),
        "sparse": np.where(random.random(rows) < 0.7, np.nan, random.normal(size=rows)),
        "region": random.choice(5, rows, p=[0.5, 0.25, 0.15, 0.05, 0.05]),
        "shop": random.integers(0, 3_000, rows),
        "day": 20_000 + 30 * (month + random.random(rows)),
    }
    matrix = random.normal(size=(rows, len(AT)))
    for name, values in special.items():
        matrix[:, AT[name]] = values
    return matrix


def scored(matrix, shift=0.0):
    probability = 1 / (1 + np.exp(4 - shift - 1.5 * np.nan_to_num(matrix[:, AT["x0"]])))
    return matrix, probability, probability > 0.2


def profile_of(matrix, probability, flagged, weight=None):
    return build_reference(SCHEMA, matrix, probability, flagged, flagged, weight)


def test_drift_is_found_as_data_before_it_is_put_into_words(reference):
    matrix = population(1, 3000)
    matrix[:1500, AT["age"]] = np.nan
    drift = detect_drift(reference, drift_counts(reference, *scored(matrix)))
    [shift] = drift.columns
    assert (shift.bins.name, shift.first, shift.before) == ("age", MISSING, 0)
    assert shift.after == pytest.approx(0.5, abs=0.01)
    assert (drift.scores, drift.alert_rate) == (None, None)


def findings(reference, *batch):
    return {f.code: f.message for f in drift_findings(reference, drift_counts(reference, *batch))}


@pytest.fixture(scope="module")
def reference():
    return profile_of(*scored(population(0, 20_000)))


@cache
def trained_profile(seed, rows):
    return profile_of(*scored(population(seed, rows)))


@pytest.mark.parametrize("trained_on", [150, 20_000])
@pytest.mark.parametrize("rows", [1, 10, 50, 400, 5_000])
def test_fresh_samples_from_a_later_month_raise_no_alarm(trained_on, rows):
    alarms = 0
    for seed in range(0, 100, 20):
        reference = trained_profile(1000 + seed, trained_on)
        for fresh in range(seed, seed + 12):
            alarms += bool(findings(reference, *scored(population(fresh, rows, month=3))))
    assert alarms <= 1  # of 60


@pytest.mark.parametrize("rows", [500, 30_000])
@pytest.mark.parametrize(
    ("name", "change", "told"),
    [
        ("amount", lambda v: v * 100, "above"),
        ("amount", lambda v: v / 1.609, "the share of rows"),
        ("age", lambda v: v * 12, "above"),
        ("refund", lambda v: v * 100, "above"),
        ("x7", lambda v: v * 2.205, "the share of rows"),
        ("constant", lambda v: v * 10, "the share of rows"),
        ("region", lambda v: np.where(np.arange(len(v)) % 4, v, 3), '"west"'),
        ("region", lambda v: np.where(v == 1, np.nan, v), "the share of rows"),
        ("region", lambda v: v * 0 + 4, "missing"),
        ("shop", lambda v: v * np.nan, "missing"),
        ("amount", lambda v: v * np.nan, "missing went from 0% to 100%"),
        ("sparse", lambda v: v * np.nan, "missing"),
        ("day", lambda v: v * np.nan, "missing"),
    ],
)
def test_a_changed_column_is_named_and_no_other(reference, rows, name, change, told):
    matrix = population(1, rows)
    matrix[:, AT[name]] = change(matrix[:, AT[name]])
    [(code, message)] = findings(reference, *scored(matrix)).items()
    assert code == "column-drift"
    assert message.startswith(f'A column has moved since training. In "{name}"')
    assert told in message


def test_a_trifle_in_a_long_file_is_let_pass(reference):
    matrix = population(2, 100_000).astype(np.float32).astype(np.float64)
    matrix[:, AT["amount"]] *= 1.05
    assert findings(reference, *scored(matrix, shift=0.1)) == {}


@pytest.mark.parametrize("shift", [-1, 1])
def test_moved_scores_and_alerts_are_reported(reference, shift):
    found = findings(reference, *scored(population(3, 5_000), shift))
    assert found.keys() == {"score-drift", "alert-rate-drift"}


def test_parts_count_by_their_length_and_a_cycle_does_not_fool_the_sample(reference):
    long, short = population(4, 2048 * 24), population(5, 2_000)
    long[:, AT["age"]] = np.sort(long[:, AT["age"]]).reshape(24, -1).T.ravel()
    short[:, AT["age"]] += 10
    assert "column-drift" in findings(reference, *scored(short))
    both = drift_counts(reference, *scored(long)) + drift_counts(reference, *scored(short))
    assert drift_findings(reference, both + drift_counts(reference, *scored(long[:0]))) == []


def test_after_weighted_training_the_table_and_its_population_both_pass():
    everyone = population(6, 60_000)
    chance = np.where(everyone[:, AT["x0"]] > 1, 1, 0.1)
    kept = np.random.default_rng(7).random(60_000) < chance
    reference = profile_of(*scored(everyone[kept]), 1 / chance[kept])
    assert findings(reference, *scored(everyone[kept])) == {}
    assert findings(reference, *scored(population(8, 5_000))) == {}
    assert "column-drift" in findings(reference, *scored(population(8, 5_000) - [50, *[0] * 58]))


def test_the_profile_is_small_and_holds_no_value_of_a_row(reference):
    assert len(msgspec.json.encode(reference, enc_hook=np.ndarray.tolist)) < 40_000
    edges = reference.column_bins[AT["amount"]].edges
    assert not np.isin(edges, population(0, 20_000)).any()


def test_scores_that_narrow_as_bags_are_averaged_pass_but_ones_that_spread_do_not():
    matrix, random = population(9, 5_000), np.random.default_rng(9)

    def batch(spread):
        return matrix, random.normal(0.05, spread, 5_000), np.zeros(5_000, bool)

    reference = profile_of(*batch(0.002))
    assert findings(reference, *batch(0.0005)) == {}
    assert findings(reference, *batch(0.01)).keys() == {"score-drift"}


@pytest.mark.parametrize("name", ["amount", "age", "flag", "constant", "region", "day"])
@pytest.mark.parametrize(("before", "after"), [(0.3, 0), (0.6, 0.2), (0.1, 0.5), (0.98, 0)])
def test_more_or_fewer_gaps_are_reported_as_gaps(name, before, after):
    def with_gaps(seed, share):
        matrix = population(seed, 4000)
        matrix[np.random.default_rng(seed + 9).random(4000) < share, AT[name]] = np.nan
        return scored(matrix)

    message = findings(profile_of(*with_gaps(0, before)), *with_gaps(1, after))["column-drift"]
    assert f'In "{name}", the share of rows that are missing' in message


def test_values_that_move_among_gaps_are_measured_on_the_filled_rows(reference):
    matrix = population(1, 3000)
    matrix[:, AT["sparse"]] += 100
    message = findings(reference, *scored(matrix))["column-drift"]
    assert "the share of filled rows above" in message
    assert "to 100%" in message
