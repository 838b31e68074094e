"""Training with related tables: what is found, what is kept, and what is refused."""

import zipfile
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import rarecast
from rarecast import DataError
from tests.related.conftest import CUT, QUICK, START, relations, renamed_from, shop
from tests.seams import scorer_of

pytestmark = [
    pytest.mark.filterwarnings("error::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples"),
]
AT = pl.col("at")


def train(rows, cards, logins, **options):
    return rarecast.train(
        rows, "fraud", time="at", related=relations(cards, logins), **QUICK | options
    )


def auc_of(model):
    return model.report.metrics.filter(metric="roc_auc").row(0, named=True)


def test_both_kinds_of_table_are_learnt_from_and_named_in_plain_words(model, later, scores):
    assert roc_auc_score(later["fraud"], scores) > 0.85
    importance = model.report.to_dict()["importance"]
    assert importance["plan"] > importance["amount"]
    assert "event = failed" in model.report.to_dict()["origin"]["history"]
    assert '"cards", "logins", which scoring needs' in repr(model)
    assert sorted(model.features) == ["amount", "at", "card"]


def test_the_model_file_holds_no_key(model, tmp_path):
    model.save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as file:
        content = b"".join(map(file.read, file.namelist()))
    assert b"failed" in content
    assert b'"u17"' not in content
    assert b'"c17"' not in content


@pytest.mark.parametrize("seed", range(3))
def test_related_tables_of_noise_give_nothing(seed):
    rows, cards, logins = shop(seed, 3000)
    rows = rows.with_columns(pl.col("fraud").shuffle(seed))
    model = train(rows, cards, logins)
    assert abs(auc_of(model)["estimate"] - 0.5) < 0.06
    assert "history-unused" in [finding.code for finding in model.report.findings]
    assert model.predict_proba(rows, related={"cards": cards}).shape == (3000, 2)


def test_a_useless_table_beside_a_useful_one_is_not_needed(earlier, later, related):
    noise = {"data": shop(1)[2], "on": "customer", "time": "at"}
    given = relations(**related) | {"visits": noise}
    model = rarecast.train(earlier, "fraud", time="at", related=given, **QUICK)
    expected = model.predict_proba(later, related=related)
    np.testing.assert_array_equal(model.predict_proba(later, related=given), expected)


def test_rows_from_after_the_outcome_do_not_leak(earlier):
    """Each fraud is followed by a dispute, some in the same second."""
    shuffled = earlier.with_columns(pl.col("card").shuffle(0))
    frauds = shuffled.filter("fraud").select(
        "card", AT + pl.duration(hours=pl.int_range(pl.len()) % 3)
    )
    model = rarecast.train(
        shuffled,
        "fraud",
        time="at",
        related={"d": {"data": frauds, "on": "card", "time": "at"}},
        **QUICK,
    )
    assert auc_of(model)["estimate"] < 0.56


@pytest.mark.parametrize(
    "cut",
    [
        AT.dt.date(),
        AT.dt.strftime("%Y-%m"),
        AT.dt.truncate("1w"),
        AT.dt.truncate("1h"),
        AT.dt.truncate("6h"),
        (AT + timedelta(1)).dt.truncate("1w") - timedelta(1),
        pl.when(pl.int_range(pl.len()) % 3 == 0).then(AT.dt.truncate("1d")).otherwise(AT),
        (AT - timedelta(hours=5)).dt.truncate("1d") + timedelta(hours=5),
    ],
)
def test_a_row_whose_time_was_cut_short_counts_from_the_end_of_its_period(earlier, cut):
    """Otherwise the dispute of a payment at noon would seem to come before it."""
    rows = earlier.with_columns(pl.col("card").shuffle(0))
    disputes = {"data": rows.filter("fraud").select("card", at=cut), "on": "card", "time": "at"}
    model = rarecast.train(rows, "fraud", time="at", related={"d": disputes}, **QUICK)
    assert auc_of(model)["estimate"] < 0.56


def test_a_model_of_days_sees_nothing_of_a_rows_own_day(tables, earlier, later):
    def daily(table, days=0):
        return table.with_columns(AT.dt.truncate("1d") - timedelta(days))

    related = {"cards": tables[1], "logins": daily(tables[2], 1)}
    model = train(daily(earlier), **related)
    rows = later.filter(AT.dt.month() == 3)
    expected = model.predict_proba(daily(rows), related=related)[:, 1]
    assert roc_auc_score(rows["fraud"], expected) > 0.8
    np.testing.assert_array_equal(model.predict_proba(rows, related=related)[:, 1], expected)
    records = rows.head(9).with_columns(AT.cast(str)).to_dicts()
    served = scorer_of(model, related=related).score(records, 0, None)
    assert [prediction.probability for prediction in served] == pytest.approx(expected[:9])


def test_the_values_that_few_keys_share_are_not_written_in_clear(earlier, related, tmp_path):
    busy = earlier.with_columns(card="c" + (pl.col("card").str.slice(1).cast(int) % 60).cast(str))
    cards = related["cards"].with_columns(holder="Holder " + pl.col("card"))
    given = {"cards": {"data": cards, "on": "card"}}
    rarecast.train(busy, "fraud", related=given, types={"holder": "category"}, **QUICK).save(
        tmp_path / "m"
    )
    with zipfile.ZipFile(tmp_path / "m") as file:
        assert b"older c" not in b"".join(map(file.read, file.namelist()))


def test_types_reach_the_columns_of_a_related_table(earlier, related):
    logins = related["logins"].with_columns(event=pl.when(event="ok").then(200).otherwise(401))
    model = train(earlier, related["cards"], logins, types={"event": "category"})
    assert "event = 401" in model.report.to_dict()["origin"]["history"]
    assert model.recipe["options"]["types"] == {"event": "category"}


def test_rows_that_are_dated_before_they_were_known_are_refused(earlier):
    backdated = earlier.filter("fraud").select("card", AT - timedelta(seconds=5))
    with pytest.raises(DataError, match="written after the outcome") as refused:
        rarecast.train(
            earlier,
            "fraud",
            time="at",
            related={"d": {"data": backdated, "on": "card", "time": "at"}},
            **QUICK,
        )
    assert refused.value.code == "leakage"


def test_one_cut_off_and_no_other_column_are_enough():
    rng = np.random.default_rng(0)
    orders = rng.poisson(4, 2000)
    who = np.repeat(np.arange(2000), orders)
    purchases = pl.DataFrame({"user": who, "day": rng.integers(0, 100, len(who))})
    rows = pl.DataFrame(
        {"id": np.arange(2000), "day": 100, "left": rng.logistic(size=2000) > orders - 1}
    )
    given = {"purchases": {"data": purchases, "on": ("id", "user"), "time": "day"}}
    model = rarecast.train(rows, "left", time="day", related=given, **QUICK)
    assert auc_of(model)["estimate"] > roc_auc_score(rows["left"], -orders) - 0.03
    assert roc_auc_score(rows["left"], model.predict_proba(rows, related=given)[:, 1]) > 0.8


def test_a_joined_table_gives_the_model_of_a_join_by_hand(earlier, later, related):
    cards = related["cards"].with_columns(limit=pl.int_range(600) % 7, amount=pl.int_range(600) % 5)
    options = {"ignore": ["card", "at"], "groups": "customer", **QUICK}
    model = rarecast.train(
        earlier, "fraud", related={"k": {"data": cards, "on": "card"}}, **options
    )

    def by_hand(rows):
        return rows.join(cards.rename({"amount": "k: amount"}), on="card", maintain_order="left")

    expected = rarecast.train(by_hand(earlier), "fraud", **options).predict_proba(by_hand(later))
    np.testing.assert_array_equal(model.predict_proba(later, related={"k": cards}), expected)


def test_files_as_people_save_them_give_the_same_model(earlier, later, related, scores, tmp_path):
    earlier.write_csv(tmp_path / "rows.csv", separator=";", decimal_comma=True)
    cards = (
        related["cards"]
        .with_columns(pl.col("card").str.to_uppercase() + " ")
        .rename({"card": "Card"})
    )
    pl.concat([cards, cards.head(3)]).write_csv(tmp_path / "cards.csv")
    logins = related["logins"].with_columns(AT.dt.strftime("%d.%m.%Y %H:%M:%S")).reverse()
    logins.write_csv(tmp_path / "logins.csv")
    files = {name: tmp_path / f"{name}.csv" for name in related}
    model = train(tmp_path / "rows.csv", **files)
    np.testing.assert_allclose(model.predict_proba(later, related=files)[:, 1], scores, atol=1e-9)


def test_an_ignored_column_of_a_related_table_is_not_summarised(earlier, related):
    history = train(earlier, **related, ignore="event").report.to_dict()["origin"]["history"]
    assert "seconds" in history
    assert "event" not in history


def test_entities_may_come_from_a_joined_table(earlier, later, related):
    is_crook = pl.col("card").str.slice(1).cast(int) < 20
    rows = earlier.with_columns(fraud=pl.col("fraud") | (is_crook & (pl.col("amount") > 10)))
    model = train(rows, **related, entities="customer", label_delay=0, ignore="card")
    scorer_of(model, rows, related=related)  # which scores trial records
    assert "customer: event rate" in model.report.to_dict()["origin"]["history"]
    whole = pl.concat([rows, later])
    expected = model.predict_proba(whole, history=whole, related=related)[rows.height :]
    np.testing.assert_array_equal(
        model.predict_proba(later, history=rows, related=related), expected
    )


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("cards", lambda t: t.drop("card"), 'related table "cards": .* no column "card"'),
        ("cards", lambda t: t.drop("customer"), 'key of the related table "logins" is not in'),
        ("cards", lambda t: t.with_columns(card=pl.int_range(600)), 'hardly matches.*"0".*"c'),
        (
            "cards",
            lambda t: pl.concat([t, t.head(1).with_columns(plan=pl.lit("x"))]),
            "several rows",
        ),
        ("cards", lambda t: t.select("card"), "nothing to join"),
        ("logins", lambda t: t.with_columns(AT.dt.replace_time_zone("UTC")), "with a zone, and"),
        ("logins", renamed_from(CUT - timedelta(25)), "written in another way"),
        ("logins", lambda t: t.filter(START + timedelta(30) < AT), "starts at .* after 3"),
        ("logins", lambda t: t.drop("at"), 'related table "logins": .* no column "at"'),
        ("logins", lambda t: t.with_columns(customer=AT.dt.date()), "hardly matches"),
        ("logins", lambda t: t.with_columns(at=pl.int_range(pl.len())), "holds numbers, and"),
        ("logins", lambda t: t.with_columns(AT + timedelta(400)), "no row that is earlier"),
        ("logins", lambda t: t.filter(CUT - timedelta(12) > AT), "has no row in the 12 days"),
        ("logins", lambda t: t.filter(AT.dt.month() != 2), "has no row in the 28 days"),
        (
            "logins",
            lambda t: t.with_columns(pl.when(START + timedelta(9) < AT).then(AT)),
            '"at" in',
        ),
    ],
)
def test_a_faulty_table_is_refused(earlier, related, name, change, message):
    with pytest.raises(DataError, match=message):
        train(earlier, **related | {name: change(related[name])})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"t": {"data": [], "on": "card", "time": "at"}}, "need to know when each row happened"),
        ({"t": {"data": []}}, 'needs "data", and its key'),
        ({"t": {"data": [], "on": "card", "tiem": "at"}}, 'Did you mean "time"'),
        ({"t": {"data": [], "on": ["a", "b", "c"]}}, "combine them"),
        (["t"], "a dict of tables by name"),
    ],
)
def test_a_faulty_argument_is_refused_before_any_reading(given, message):
    with pytest.raises(ValueError, match=message):
        rarecast.train("absent.csv", "fraud", related=given)


def test_compare_and_backtest_take_related_tables(earlier, later, related):
    options = {"time": "at", "related": relations(**related), **QUICK}
    compared = rarecast.compare(earlier, "fraud", test=later, **options).metrics
    assert compared.filter(metric="roc_auc", model="default")["estimate"][0] > 0.85
    report = rarecast.backtest(earlier, "fraud", every="2w", periods=1, **options)
    rows = report.scored_rows(keep=["fraud", "customer"])
    auc = report.metrics.filter(metric="roc_auc")["estimate"][0]
    assert auc == pytest.approx(roc_auc_score(rows["fraud"], rows["probability"]))
    assert auc > 0.8


def test_an_address_that_many_keys_share_is_not_a_level(earlier, related):
    address = pl.col("event") + "@example.org"
    model = train(earlier, related["cards"], related["logins"].with_columns(address))
    assert "example.org" not in model.report.to_dict()["origin"]["history"]


def stays(count=1500):
    """Each stay has readings at 06:00 and 18:00 of the two days before, and the last one tells."""
    rng = np.random.default_rng(0)
    day, readings = np.sort(rng.integers(400, size=count)), rng.normal(size=(count, 4))
    hours = (24 * day[:, None] + [-30, -18, -6, 6]).ravel()
    start, hour = np.datetime64(START, "ms"), np.timedelta64(1, "h")
    labs = {
        "stay": np.repeat(np.arange(count), 4),
        "at": start + hours * hour,
        "x": readings.ravel(),
    }
    event = 2 * readings[:, -1] + rng.logistic(size=count) > 3
    at = start + (24 * day + 9) * hour + rng.integers(3600, size=count) * np.timedelta64(1, "s")
    return pl.DataFrame({"stay": np.arange(count), "at": at, "y": event}), pl.DataFrame(labs)


def test_readings_at_fixed_hours_count_and_a_cohort_needs_only_its_own():
    rows, labs = stays()
    given = {"labs": {"data": labs, "on": "stay", "time": "at"}}
    model = rarecast.train(rows[:1400], "y", time="at", related=given, **QUICK)
    assert auc_of(model)["estimate"] > 0.8
    own = model.predict_proba(rows[1400:], related={"labs": labs.filter(pl.col("stay") >= 1400)})
    np.testing.assert_array_equal(own, model.predict_proba(rows[1400:], related=given))


def test_a_panel_whose_table_lacks_its_last_month_is_refused():
    rng = np.random.default_rng(0)
    months = pl.date_range(START.date(), START.date() + timedelta(310), "1mo", eager=True)
    rows = pl.DataFrame({"id": range(300)}).join(months.to_frame("at"), how="cross")
    usage = rows.with_columns(AT - timedelta(1), x=rng.normal(size=rows.height))
    rows = rows.with_columns(y=2 * usage["x"] + pl.Series(rng.logistic(size=rows.height)) > 3)
    given = {"usage": {"data": usage, "on": "id", "time": "at"}}
    model = rarecast.train(rows.filter(AT.max() > AT), "y", time="at", related=given, **QUICK)
    last = rows.filter(AT.max() == AT)
    assert roc_auc_score(last["y"], model.predict_proba(last, related=given)[:, 1]) > 0.8
    with pytest.raises(DataError, match="is stale"):
        model.predict_proba(last, related={"usage": usage.filter(AT.max() > AT)})
