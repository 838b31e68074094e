"""Scoring with related tables, through each interface, and the tables that are refused."""

import pickle
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError, DataWarning
from rarecast._cluster import connect
from rarecast._server.openapi import describe_service
from tests.related.conftest import CUT, QUICK, relations, renamed_from
from tests.seams import main, scorer_of, set_limits
from tests.synthetic import in_parts

pytestmark = [
    pytest.mark.filterwarnings("error::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples"),
]
AT = pl.col("at")
IS_LOST = pl.col("customer").str.ends_with("7")  # one key in ten


def as_records(rows):
    return rows.with_columns(AT.cast(str)).to_dicts()


def test_a_saved_model_a_pickle_and_a_single_record_score_alike(
    model, later, related, scores, tmp_path
):
    model.save(tmp_path / "m")
    for same in (rarecast.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(same.predict_proba(later, related=related)[:, 1], scores)
    row = int(scores.argmax())
    [customer] = related["cards"].filter(card=later["card"][row])["customer"]
    own = related | {"logins": related["logins"].filter(later["at"][row] > AT, customer=customer)}
    assert model.predict_proba(later.row(row, named=True), related=own)[0, 1] == scores[row]


def test_reasons_and_contributions_name_the_features(model, later, related, scores):
    for adverse in (False, True):
        table = model.predict_table(later, related=related, reasons=1, adverse=adverse, keep="plan")
        assert table["reason_1"][int(scores.argmax())].startswith("logins: ")
    parts = model.contributions(later, related=related)
    np.testing.assert_allclose(parts.sum_horizontal(), np.log(scores / (1 - scores)), atol=1e-9)


def test_evaluate_monitor_and_retune_take_related_tables(model, later, related, scores):
    report = model.evaluate(later, related=related, by="plan")
    assert report.metrics.filter(metric="mean_probability")["estimate"][0] == pytest.approx(
        scores.mean()
    )
    assert model.monitor(later, related=related, every="1w").to_dict()["changes"] == []
    retuned = model.retune(later, related=related)
    assert retuned.predict_proba(later, related=related)[:, 1].mean() == pytest.approx(
        later["fraud"].mean(), rel=0.05
    )


@pytest.mark.parametrize(
    ("name", "change", "code", "message"),
    [
        ("logins", lambda t: t.filter(AT < CUT), "history-short", "stale: its last row is from"),
        (
            "logins",
            lambda t: t.filter(t["at"].max() - timedelta(hours=12) > AT),
            "history-short",
            "stale",
        ),
        ("logins", lambda t: t.filter(AT >= CUT), "history-short", "starts at 2025-03-22"),
        (
            "logins",
            lambda t: t.filter(~AT.is_between(CUT, CUT + timedelta(5))),
            "history-short",
            "no row in the 5",
        ),
        ("logins", renamed_from(CUT), "history-short", "empty of late"),
        ("logins", lambda t: t.filter(event="ok"), "history-short", "hardly any"),
        ("logins", lambda t: t.with_columns(AT.dt.date()), "time-missing", "no time of day"),
        (
            "cards",
            lambda t: t.with_columns(pl.when(plan="prepaid").then("customer")),
            "newly-missing",
            'have no "customer"',
        ),
        (
            "logins",
            lambda t: t.filter((AT < CUT) | (pl.col("customer") < "u180")),
            "history-short",
            "partly loaded",
        ),
        ("logins", lambda t: t.with_columns(AT.dt.truncate("1h")), "time-missing", "no minutes"),
        (
            "logins",
            lambda t: t.filter(~AT.is_between(CUT, CUT + timedelta(hours=30))),
            "history-short",
            "no row in the 1.2",
        ),
        ("logins", lambda t: t.filter(~IS_LOST), "history-short", "lost some of its keys"),
        (
            "logins",
            lambda t: t.filter(~IS_LOST, CUT - timedelta(58) < AT),
            "history-short",
            "lost some of its keys",
        ),
        (
            "logins",
            lambda t: t.with_columns(pl.when(pl.int_range(pl.len()) % 10 > 0).then("customer")),
            "history-short",
            'no "customer" in 10% of its rows',
        ),
        ("logins", lambda t: t[::5], "history-short", "looks like a sample"),
        ("logins", lambda t: [], "history-short", "has an earlier row for"),
        (
            "logins",
            lambda t: t.with_columns(customer="x" + pl.col("customer")),
            "history-short",
            "another way",
        ),
        (
            "logins",
            lambda t: t.with_columns(pl.col("event").replace("failed", "denied")),
            "history-short",
            "hardly any",
        ),
        (
            "logins",
            lambda t: t.with_columns(pl.col("seconds") * 1000),
            "mixed-units",
            "another unit",
        ),
        ("logins", lambda t: pl.concat([t, t]), "duplicate-rows", "repeats 50%"),
        ("logins", lambda t: t.drop("event"), None, 'table "logins": .* no column "event"'),
        ("cards", lambda t: t[::2], "keys-unmatched", 'no row for the "card" of'),
        ("cards", lambda t: t.drop("plan"), None, 'table "cards": .* no column "plan"'),
    ],
)
def test_a_table_that_falls_short_is_refused_and_nothing_is_written(
    model, later, related, tmp_path, name, change, code, message
):
    with pytest.raises(DataError, match=message) as refused:
        model.predict_file(
            later, tmp_path / "out.csv", related=related | {name: change(related[name])}
        )
    assert refused.value.code == code
    assert not list(tmp_path.iterdir())


def test_new_keys_are_not_taken_for_lost_ones_and_hide_none(model, later, related):
    cards, logins = related["cards"], related["logins"]
    as_new = "new" + pl.col("customer")
    newcomers = cards[:120].with_columns(as_new.alias("customer"), card="n" + pl.col("card"))
    first_rows = later[::5].with_columns(
        card=newcomers["card"].sample(len(later[::5]), with_replacement=True, seed=0)
    )
    tables = related | {"cards": pl.concat([cards, newcomers])}
    model.predict_proba(pl.concat([later, first_rows]), related=tables)
    their_logins = logins.filter(IS_LOST, AT > CUT).with_columns(customer=as_new)
    grown = pl.concat([logins.filter(~IS_LOST), their_logins])
    with pytest.raises(DataError, match="lost some of its keys"):
        model.predict_proba(later, related=related | {"logins": grown})


def test_a_missing_or_misspelt_table_is_named(model, later, related):
    with pytest.raises(ValueError, match='needs the related table "cards"'):
        model.predict(later)
    with pytest.raises(ValueError, match=r'"logins"\. Did you mean "login"'):
        model.predict(later, related={"cards": related["cards"], "login": related["logins"]})
    with pytest.warns(DataWarning, match='training had no table "other"'):
        model.predict(later, related=related | {"other": later})


def test_a_new_card_is_scored_with_a_warning_and_a_stray_time_is_not(model, later, related, scores):
    is_first, is_second = (pl.int_range(pl.len()) == row for row in (0, 1))
    rows = later.with_columns(
        card=pl.when(is_first).then(pl.lit("new")).otherwise("card"),
        at=pl.when(is_second).then(datetime(2052, 1, 1)).otherwise(AT),
    )
    with pytest.warns(DataWarning) as warned:
        found = model.predict_table(rows, related=related)["probability"]
    assert any('no row for the "card"' in str(warning.message) for warning in warned)
    assert found[0] is not None
    assert found[1] is None
    np.testing.assert_array_equal(found[2:], scores[2:])


def test_the_service_gives_the_offline_scores_and_refuses_a_stale_past(
    model, later, related, scores
):
    scorer, records = (scorer_of(model, related=related), as_records(later))
    singly = [scorer.score([record], 0, None)[0] for record in records[:40]]
    assert [prediction.probability for prediction in singly] == scores[:40].tolist()
    assert not any(prediction.warnings for prediction in singly)
    assert [p.probability for p in scorer.score(records, 1, None)] == pytest.approx(
        scores, abs=1e-12
    )
    late = records[0] | {"at": "2025-05-01 10:00:00"}
    assert [p.probability for p in scorer.score([records[0], late], 0, None)] == [scores[0], None]
    with pytest.raises(DataError, match="is stale"):
        scorer.score([late], 0, None)
    record = describe_service(scorer.running.scorer, scorer.running.deployment, False)[
        "components"
    ]["schemas"]["Record"]
    assert sorted(record["required"]) == ["amount", "at", "card"]


def test_the_command_line_gives_the_same_scores_and_keeps_the_related_files(
    earlier, later, related, scores, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    logins = related["logins"].rename({"customer": "user"})
    for name, table in {
        "a": earlier,
        "b": later,
        "cards": related["cards"],
        "logins": logins,
    }.items():
        table.write_parquet(f"{name}.parquet")
    tables = "--related cards=cards.parquet --related logins=logins.parquet"
    train = (
        f"train a.parquet --target fraud --time at -o m {tables} --related-on cards=card "
        "--related-on logins=customer=user --related-time logins=at --learner lightgbm "
        "--learner-params num_iterations=30 --learner-params learning_rate=0.2"
    )
    for command in (
        train,
        f"predict m b.parquet {tables} -o out.parquet",
        f"evaluate b.parquet --model m {tables}",
    ):
        assert main(command.split()) == 0
    np.testing.assert_array_equal(pl.read_parquet("out.parquet")["probability"], scores)
    assert main(f"predict m b.parquet {tables} -o logins.parquet".split()) == 2
    assert pl.read_parquet("logins.parquet").equals(logins)


def test_export_refuses_features_of_earlier_rows(model, tmp_path):
    with pytest.raises(ValueError, match='earlier rows of "logins"'):
        model.export(tmp_path / "m.sql")


def test_a_cluster_gives_the_same_scores_and_notices_a_new_table(
    earlier, later, related, scores, tmp_path, monkeypatch
):
    old, new = in_parts(earlier, tmp_path / "old", 3), in_parts(later, tmp_path / "new", 2)
    files = related | {"logins": in_parts(related["logins"], tmp_path / "logins", 3)}
    set_limits(monkeypatch, history_task_rows=5000)
    with connect(None, 2) as client:
        model = rarecast.train(
            old, "fraud", time="at", related=relations(**files), client=client, **QUICK
        )
        model.predict_file(new, tmp_path / "out", related=files, client=client)
        cards = related["cards"].with_columns(pl.col("plan").reverse())
        with pytest.raises(ValueError, match="did not come from this"):
            model.predict_file(
                new, tmp_path / "out", related=files | {"cards": cards}, client=client
            )
    found = pl.read_parquet(tmp_path / "out" / "part-*")["probability"]
    np.testing.assert_allclose(found, scores, rtol=0, atol=1e-9)
