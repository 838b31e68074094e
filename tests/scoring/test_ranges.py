"""Numbers in another unit than training's, and codes for "no value" that training never had."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError, DataWarning
from tests.seams import scorer_of

CODE = "out-of-range"
pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")


def visits(rows=4000, seed=0):
    random = np.random.default_rng(seed)
    fever, age = random.normal(37, 0.7, rows).round(1), random.integers(18, 80, rows)
    bill, share = random.lognormal(5, 1, rows).round(2), random.integers(0, 101, rows)
    log_odds = fever - 37 + age / 30 + np.log(bill) / 2 + share / 50 - 8.5
    columns = {
        "fever": fever,
        "age": age,
        "bill": bill,
        "share": share,
        "shoe": random.random(rows),
    }
    return pl.DataFrame(columns | {"ill": random.logistic(size=rows) < log_odds})


def trained(table, **options):
    return rarecast.train(table, "ill", learner="logistic", n_jobs=1, **options)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("ranges") / "model.rarecast"
    trained(visits()).save(path)
    return rarecast.load(path)


def refusal_of(call, *arguments, **keywords):
    with pytest.raises(DataError) as caught:
        call(*arguments, **keywords)
    assert caught.value.code == CODE
    return caught


@pytest.mark.parametrize(
    "changed",
    [
        pl.col("fever") * 1.8 + 32,
        pl.col("age") * 12,
        pl.col("bill") * 100,
        pl.col("bill") / 1000,
        pl.col("share") / 100,
        pl.col("age") * pl.when(pl.int_range(600) < 150).then(365).otherwise(1),
    ],
)
def test_another_unit_is_refused_in_every_form(model, changed):
    rows, name = visits(600, seed=1).with_columns(changed), changed.meta.output_name()
    for method in (model.predict_table, model.contributions, model.evaluate, model.retune):
        refusal_of(method, rows).match(f'"{name}"')
    for form in (rows, rows.select(model.features).to_numpy(), rows[:60].to_dicts()):
        refusal_of(model.predict_proba, form)
    assert np.isfinite(model.predict_proba(rows, allow=CODE)).all()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("age", 999),
        ("age", -1),
        ("bill", -1),
        ("share", -9),
        ("share", 999),
        ("age", 255),
        ("share", 888),
        ("share", -32768),
        ("bill", 4294967295),
        ("bill", 999999.99),
        ("bill", float(np.float32(99999.99))),
        ("bill", float(np.finfo(np.float32).max)),
        ("fever", 98.6),
    ],
)
def test_a_row_with_a_new_code_or_an_impossible_value_has_no_score(model, name, value):
    sound = visits(3, seed=1).drop("ill").to_dicts()
    records = [sound[0], sound[1] | {name: value}, sound[2]]
    with pytest.warns(DataWarning, match=f'"{name}" in 1 of 3 rows'):
        scores = model.predict_table(records)["probability"].to_list()
    expected = model.predict_proba(sound)[:, 1]
    assert scores == [expected[0], None, expected[2]]
    for form in (records[1], records, pl.DataFrame(records).to_numpy()):
        refusal_of(model.predict_proba, form)
    scorer = scorer_of(model)
    assert [each.probability for each in scorer.score(records, 0, None)] == scores


def test_a_zero_far_from_every_reading_is_scored_as_missing(model):
    rows = visits(3, seed=1).drop("ill")
    expected = model.predict_proba(rows.with_columns(age=None))
    zeroed = rows.with_columns(age=0)
    for form in (zeroed, zeroed.to_dicts(), zeroed.to_numpy()):
        with pytest.warns(DataWarning, match='missing.*"age" in 3 of 3 rows'):
            np.testing.assert_array_equal(model.predict_proba(form), expected)


def test_sound_rows_and_their_subsets_are_scored(model):
    rows = visits(20_000, seed=2)
    riskiest = rows[np.argsort(-model.predict_proba(rows)[:, 1])[:100]]
    for some in (riskiest, rows.filter(pl.col("age") > 70), rows.with_columns(pl.col("bill") * 2)):
        assert np.isfinite(model.predict_proba(some)).all()
    assert np.isfinite(model.predict_proba(rows.row(0, named=True) | {"bill": 1e6})).all()


def test_a_column_that_the_model_does_not_rely_on_may_be_in_any_unit(model):
    rows = visits(600, seed=1).with_columns(pl.col("shoe") * 40)
    assert np.isfinite(model.predict_proba(rows)).all()


def test_a_code_that_training_had_is_scored():
    table = visits().with_columns(age=pl.when(pl.col("shoe") < 0.02).then(999).otherwise("age"))
    assert np.isfinite(trained(table).predict_proba(table)).all()


def test_a_column_that_rises_along_the_table_may_go_on_rising():
    table = visits().sort("age")
    assert np.isfinite(trained(table[:1200]).predict_proba(table[1200:])).all()


@pytest.mark.parametrize("factor", [100, 0.001])
def test_a_table_that_is_sorted_by_a_column_still_shows_its_range(factor):
    model = trained(visits().sort("bill"))
    refusal_of(model.predict_proba, visits(600, seed=1).with_columns(pl.col("bill") * factor))


def test_a_lone_percentage_that_has_lost_its_sign_has_no_score():
    table = visits().with_columns(share=pl.format("{}%", pl.col("share") / 4))
    model, record = trained(table), table.row(0, named=True)
    assert np.isfinite(model.predict_proba(record | {"share": "24%"})).all()
    refusal_of(model.predict_proba, record | {"share": 24})


def test_a_unit_that_changes_along_the_time_is_refused_in_training():
    table = visits().with_columns(day=pl.int_range(4000) // 20)
    in_cents = pl.col("bill") * pl.when(pl.col("day") > 150).then(100).otherwise(1)
    with pytest.raises(DataError, match='numbers in "bill" become') as caught:
        trained(table.with_columns(in_cents), time="day")
    assert caught.value.code == "mixed-units"
    seasonal = pl.col("bill") * pl.when(pl.col("day") % 100 > 50).then(30).otherwise(1)
    assert "bill" in trained(table.with_columns(seasonal), time="day").features
    growing = table.with_columns(pl.col("bill") * (1 + pl.col("day")))
    assert "bill" in trained(growing, time="day").features


def test_texts_that_have_lost_their_words_are_refused():
    random, table = np.random.default_rng(0), visits(2000)
    words = random.choice(
        [f"word{chr(97 + k % 26)}{chr(97 + k // 26)}" for k in range(200)], (2000, 6)
    )
    words[table["ill"].to_numpy() & (random.random(2000) < 0.6), 0] = "cough"
    table = table.with_columns(note=pl.Series([" ".join(row) for row in words]))
    model = trained(table, types={"note": "text"})
    redacted = table.with_columns(note=pl.lit("[removed]"))
    for rows in (redacted, redacted[:40].to_dicts()):
        refusal_of(model.predict_proba, rows).match("no word that it knows")


def test_a_cost_column_and_a_column_of_zeros_are_checked_too():
    table = visits().with_columns(pl.col("fever") - 37.05)
    model, rows = trained(table, threshold="cost_fp=0.1,cost_fn=shoe"), table[:300]
    refusal_of(model.predict, rows.with_columns(pl.col("shoe") * 100)).match('"shoe"')
    refusal_of(model.predict, rows.with_columns(fever=0.0)).match('"fever" is .* or 0 in 300')


def test_a_cost_column_that_is_no_input_is_checked_wherever_the_rule_is_used(tmp_path):
    table, rule = visits(), "cost_fp=0.1,cost_fn=shoe"
    trained(table, threshold=rule, ignore="shoe").save(tmp_path / "model.rarecast")
    later = visits(seed=1)
    in_cents = later.with_columns(pl.col("shoe") * 100)
    retuned = trained(table, ignore="shoe").retune(visits(seed=2), threshold=rule)
    for model in (rarecast.load(tmp_path / "model.rarecast"), retuned):
        assert model.predict(later).any()
        assert len(model.predict_proba(in_cents)) == later.height
        for use in (model.predict, model.predict_table, model.evaluate):
            refusal_of(use, in_cents).match('"shoe" is .*above')


@pytest.mark.parametrize("ignore", [[], ["shoe"]])
def test_a_cost_that_is_a_code_decides_nothing(ignore):
    options = {"threshold": "cost_fp=0.1,cost_fn=shoe", "ignore": ignore}
    shoe = pl.when(pl.int_range(pl.len()) % 200 == 0).then(99_999).otherwise("shoe")
    refusal_of(trained, visits().with_columns(shoe=shoe), **options).match("cost of 99,999")
    model, rows = trained(visits(), **options), visits(seed=1).with_columns(shoe=shoe)
    assert model.predict_table(rows)["prediction"].null_count() == 20
    assert model.predict_table(rows, allow=CODE)["prediction"].null_count() == 0
    refusal_of(model.evaluate, rows).match('"shoe" in 20 of')


@pytest.mark.parametrize("placeholder", [date(9999, 12, 31), date(1900, 1, 1)])
def test_a_placeholder_for_a_date_gives_no_score(placeholder):
    seen = pl.lit(date(2025, 1, 1)) + pl.duration(days=pl.int_range(pl.len()) % 300)
    table = visits().with_columns(seen=seen, born=seen - pl.duration(days=365 * pl.col("age")))
    model = trained(table.drop("age"), time="seen")
    rows = pl.concat([table[:3].with_columns(born=placeholder), table[3:300]])
    assert model.predict_table(rows)["probability"].is_null().arg_true().to_list() == [0, 1, 2]
    refusal_of(model.predict_proba, rows.row(0, named=True)).match('"born"')


def test_a_renamed_category_is_refused_and_an_added_one_is_not():
    ward = pl.when(pl.col("fever") > 37.7).then(pl.lit("acute")).otherwise(pl.lit("general"))
    table = visits().with_columns(ward=ward).drop("fever")
    model, rows = trained(table), table[:600]
    with pytest.raises(DataError, match="common category has gone") as caught:
        model.predict_proba(rows.with_columns(pl.col("ward").replace("acute", "emergency")))
    assert caught.value.code == "unseen-category"
    added = pl.concat([rows, rows[:100].with_columns(ward=pl.lit("day care"))])
    assert np.isfinite(model.predict_proba(added)).all()


def test_training_rows_are_recognised_after_rounding():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(6000, 4))
    table = pl.DataFrame(inputs).with_columns(ill=inputs[:, 0] + random.logistic(size=6000) > 3)
    model = trained(table[:4000])
    for decimals in (2, 3, 6):
        with pytest.raises(DataError) as caught:
            model.evaluate(table[:4000].with_columns(pl.col(pl.Float64).round(decimals)))
        assert caught.value.code == "seen-rows"
    assert "seen-rows" not in str(model.evaluate(table[4000:]))
