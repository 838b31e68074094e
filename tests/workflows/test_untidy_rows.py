"""Tables that have been through other programs give the right result, or a refusal."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError, UsageError
from tests.preparing import prepared_with
from tests.synthetic import claims, estimate

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples", "one_thread", "rough_charts"),
]


def payments(rows=5000, cards=60, seed=0):
    """Return 100 days of payments, of which those before five in the morning are riskier."""
    random = np.random.default_rng(seed)
    seconds, card = np.sort(random.integers(0, 100 * 86_400, rows)), random.integers(0, cards, rows)
    log_odds = (
        -3.5 + 2.5 * (seconds % 86_400 < 18_000) + np.random.default_rng(0).normal(size=cards)[card]
    )
    table = {
        "card": card,
        "amount": random.lognormal(size=rows),
        "y": random.logistic(size=rows) < log_odds,
    }
    return pl.DataFrame(table).with_columns(
        at=datetime(2024, 1, 1) + pl.duration(seconds=pl.Series(seconds))
    )


@pytest.mark.parametrize(
    ("written", "week"),
    [
        (pl.col("at").dt.epoch("s"), 604_800),
        (pl.col("at").dt.epoch("ms"), 604_800_000),
        (pl.col("at").dt.epoch("ns"), "7d"),
        (pl.col("at").dt.strftime("%Y%m%d%H%M").cast(int), "7d"),
    ],
)
def test_a_time_that_is_a_number_keeps_its_hour(written, week):
    table = payments().drop("card").with_columns(written)
    model = rarecast.train(table, "y", time="at", label_delay=week, learner="lightgbm")
    assert estimate(model.report, "roc_auc") > 0.68
    assert model.recipe["options"]["label_delay"] in (week, "7d")


@pytest.mark.parametrize("name", ["paid_at", "v7"])
@pytest.mark.parametrize("placeholder", [None, -1, 253_402_300_799])
def test_unix_times_keep_their_hour_in_even_traffic_and_among_placeholders(name, placeholder):
    times = pl.when(pl.int_range(pl.len()) % 30 > 0).then(pl.col("at").dt.epoch("s"))
    table = payments().drop("card").with_columns(times.otherwise(placeholder)).rename({"at": name})
    model = rarecast.train(table, "y", learner="logistic")
    assert estimate(model.report, "roc_auc") > 0.66
    assert model.predict_proba(table)[:, 1].mean() == pytest.approx(table["y"].mean(), rel=0.05)


def test_unix_times_with_no_daily_rhythm_are_dates_only_under_the_name_of_a_time():
    seconds = payments()["at"].dt.epoch("s")
    table = claims(len(seconds))[0].with_columns(paid_at=seconds, reference=seconds)
    kinds = {column.name: column.kind for column in prepared_with(table).schema.columns}
    assert (kinds["paid_at"], kinds["reference"]) == ("date", "number")


@pytest.mark.parametrize("unit", ["s", "ms"])
@pytest.mark.parametrize("sign", ["quiet evenings", "whole minutes"])
def test_unix_times_that_follow_the_clock_are_dates_under_any_name(sign, unit):
    table, at = payments().drop("card"), pl.col("at")
    if sign == "quiet evenings":
        table = table.filter((at.dt.hour() < 18) | (pl.int_range(pl.len()) % 3 == 0))
    else:
        table = table.with_columns(at.dt.truncate("1m"))
    table = table.with_columns(at.dt.epoch(unit)).rename({"at": "v7"})
    model, later = rarecast.train(table[:3000], "y", learner="logistic"), table[3000:]
    assert estimate(model.evaluate(later), "roc_auc") > 0.66


def test_numbers_of_the_size_of_unix_times_stay_numbers():
    random = np.random.default_rng(0)
    blocks = random.integers(10**9, 2 * 10**9, 30)[random.integers(0, 30, 3000)]
    table = claims(3000)[0].with_columns(
        spread=random.integers(10**9, 2 * 10**9, 3000),
        in_blocks=blocks + random.integers(0, 5000, 3000),
        in_steps=10**9 + 1001 * np.arange(3000),
        rounded=random.integers(1000, 2000, 3000) * 10**6,
    )
    assert "date" not in {column.kind for column in prepared_with(table).schema.columns}


def test_ids_that_a_spreadsheet_has_rounded_are_refused():
    table = payments().with_columns(card=pl.format("4.5321{}E+15", pl.col("card") % 10))
    with pytest.raises(DataError, match=r"4\.53210E\+15.*rounded") as refused:
        rarecast.train(table, "y", time="at", entities="card")
    assert refused.value.code == "names-ambiguous"


def test_the_names_of_a_few_dozen_entities_are_not_stored(tmp_path):
    table = payments().with_columns(holder=pl.format("Holder {}", "card"))
    model = rarecast.train(table, "y", time="at", entities="card", learner="logistic")
    model.report.save(tmp_path / "report.html")
    assert "holder" in model.features
    assert "holder 1" not in (tmp_path / "report.html").read_text().lower()
    with pytest.raises(UsageError, match="names no value"):
        model.effects("holder")


def test_rows_of_training_are_known_after_an_edit():
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.normal(size=(6000, 12))).with_columns(
        age=random.integers(20, 70, 6000)
    )
    table = table.with_columns(y=table["column_0"] + random.logistic(size=6000) > 3)
    model = rarecast.train(
        table[:3000],
        "y",
        learner="lightgbm",
        learner_params={"num_leaves": 60, "min_data_in_leaf": 3},
    )
    assert estimate(model.evaluate(table[3000:]), "roc_auc") < 0.8
    for edited in (["age"], ["column_3", "column_4"], ["column_1", "column_2", "column_7"]):
        with pytest.raises(DataError, match="half their columns") as refused:
            model.evaluate(table[:3000].with_columns(pl.col(edited) + 1))
        assert refused.value.code == "seen-rows"


def test_texts_of_training_are_known_after_an_edit():
    random = np.random.default_rng(0)
    words = np.array(["".join(letters) for letters in random.choice([*"abcdeghiklmo"], (900, 5))])
    drawn = random.integers(0, 900, (4000, 30))
    event = random.logistic(size=4000) < (drawn < 20).sum(axis=1) - 2.5
    table = pl.DataFrame({"note": [" ".join(row) for row in words[drawn]], "y": event})
    model = rarecast.train(table[:2000], "y")
    assert estimate(model.evaluate(table[2000:]), "roc_auc") < 0.8
    with pytest.raises(DataError, match="most of a text"):
        model.evaluate(table[:2000].with_columns(note="Fwd: " + pl.col("note")))


def test_events_of_a_few_busy_groups_teach_nothing_on_pure_noise():
    covered, derived = [], []
    for seed in range(8):
        random = np.random.default_rng(seed)
        who = np.append(np.arange(1500), np.repeat(np.arange(40), 60))
        event = np.append(np.arange(40) < 4, random.random(1460) < 0.02)[who]
        cells = random.lognormal(size=(1500, 5))[who] * random.lognormal(0, 0.05, (len(who), 5))
        table = pl.DataFrame(cells).with_columns(who=who, y=event)
        model = rarecast.train(table, "y", groups="who")
        auc = model.report.metrics.filter(metric="roc_auc").row(0, named=True)
        covered.append(auc["lower"] < 0.5 < auc["upper"])
        derived.append("derived_features" in model.report.to_dict()["origin"])
    assert sum(covered) >= 7
    assert not any(derived)


def test_a_column_with_two_uses_may_change_its_case():
    options = {"time": "at", "label_delay": "1d", "threshold": "cost_fp=1,cost_fn=amount"}
    model = rarecast.train(payments(), "y", learner="lightgbm", **options)
    later = payments(seed=1)
    for judge in (model.evaluate, model.monitor, lambda rows: model.retune(rows).report):
        assert judge(later.rename(str.upper)).metrics.equals(judge(later).metrics)


def test_a_cost_that_is_read_as_a_category_is_refused():
    table = claims(1000)[0].with_columns(fee=1 + pl.int_range(1000) % 4)
    with pytest.raises(UsageError, match='"fee" is read as a category'):
        rarecast.train(table, "y", types={"fee": "category"}, threshold="cost_fp=fee,cost_fn=9")
