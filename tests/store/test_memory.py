"""What a service with a store remembers, and what it answers, without HTTP."""

import re
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError
from rarecast._online.predictions import Asked, IdTakenError, predict
from rarecast._store.database import StoreError
from rarecast._store.format import RECORDS as OF_RECORDS
from rarecast._store.format import Row
from tests.server.in_process import Service, as_json
from tests.store.payments import (
    END,
    LAUNCH,
    TIME,
    as_of,
    model,
    new_records,
    offline,
    related_as_of,
    tables,
)

pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
RECORDS = new_records()


def new_service(related_until=END, history=None, **settings):
    history = as_of(LAUNCH) if history is None else history
    return Service(model(), history, related=related_as_of(related_until), **settings)


@pytest.fixture(scope="module")
def filled():
    service = new_service(id="id")
    service.labels(chargebacks(pl.col("id") < RECORDS[0]["id"]))
    service.running.replica.store.close()
    return service


@pytest.fixture
def opened(filled, tmp_path):
    """Return what starts a worker on this test's copy of a store, whose history has all labels."""
    store = shutil.copy(filled.store, tmp_path / "copy.store")
    return lambda served=None, **settings: Service(
        served or model(), store=store, id="id", **settings
    )


def chargebacks(among):
    rows = tables()[0].filter(among, pl.col("reported") >= LAUNCH)
    return rows.select("id", label="fraud", time="reported").to_dicts()


def probabilities(predictions):
    return [prediction["probability"] for prediction in predictions]


def unlabelled_since_launch():
    is_old = TIME < LAUNCH
    return tables()[0].with_columns(
        pl.when(is_old).then("reported"), fraud=pl.col("fraud") * is_old
    )


def test_the_model_uses_labels_entities_and_both_kinds_of_table():
    frozen = model()._model
    assert frozen.history.uses_labels
    assert frozen.history.kept_tables
    assert frozen.joined_columns


def test_a_stream_over_two_workers_gets_the_offline_scores():
    first = new_service(LAUNCH, id="id")
    workers, found = (first, Service(model(), store=first.store, id="id")), []
    logins = tables()[2].filter(pl.col("at") >= LAUNCH).to_dicts()
    stream = [(row["time"], 0, row) for row in chargebacks(pl.lit(True))]
    stream += [(row["at"], 1, row) for row in logins] + [(r["timestamp"], 2, r) for r in RECORDS]
    for turn, (_, kind, row) in enumerate(sorted(stream, key=lambda item: item[:2])):
        sends = (Service.labels, lambda s, rows: s.events("logins", rows), Service.predict)[kind]
        answer, again = (sends(workers[(turn + retry) % 2], [row]) for retry in (0, 1))
        assert again == (answer if kind == 2 else {"accepted": 1, "new": 0})
        found += answer if kind == 2 else []
    assert probabilities(found) == offline(RECORDS)
    table = rarecast.read_table(first.store)
    assert table["id"].to_list() == tables()[0]["id"].to_list()
    assert table["label_time"].cast(pl.Datetime("ms")).equals(tables()[0]["reported"])
    assert table["probability"].drop_nulls().to_list() == probabilities(found)


@pytest.mark.parametrize("size", [3, 60])
def test_the_records_of_a_request_see_one_another(opened, size):
    service, records = opened(), RECORDS[:120]
    found = [p for i in range(0, 120, size) for p in service.predict(records[i : i + size])]
    assert probabilities(found) == pytest.approx(
        offline(records, unlabelled_since_launch()), abs=1e-12
    )


def test_the_requests_of_a_turn_see_one_another_and_a_retry_among_them_waits(opened):
    replica, burst = opened().running.replica, [RECORDS[0] | later(k) for k in range(3)]
    works = [partial(predict, Asked(as_json([record]))) for record in (*burst, burst[0])]
    answers = replica.turn(works)
    history = pl.concat(
        [tables()[0].filter(TIME < LAUNCH), pl.DataFrame(burst)], how="diagonal_relaxed"
    )
    assert [a.predictions[0].probability for a in answers] == offline(burst, history)
    assert replica.turn(works[3:])[0].predictions == answers[0].predictions


def later(minutes):
    return {
        "id": 10**6 + minutes,
        "timestamp": RECORDS[0]["timestamp"] + timedelta(minutes=minutes),
    }


def test_a_late_record_is_scored_by_its_own_time(opened):
    service, late = opened(), RECORDS[50]
    service.predict([record for record in RECORDS if record is not late])
    assert probabilities(service.predict([late])) == offline([late], unlabelled_since_launch())


def test_a_record_dated_far_ahead_spoils_nothing_and_can_be_mended(opened):
    service = opened()
    with pytest.raises(DataError, match="has no row in the"):
        service.predict([RECORDS[0] | {"timestamp": datetime(2052, 3, 2)}])
    found = [p for record in RECORDS[:30] for p in service.predict([record])]
    assert probabilities(found) == offline(RECORDS[:30], unlabelled_since_launch())
    assert rarecast.read_table(service.store)["timestamp"].max() < END


def test_an_id_cannot_be_used_for_another_record(opened):
    service = opened()
    first = service.predict([RECORDS[0], RECORDS[0] | {"id": str(RECORDS[0]["id"]), "note": 1}])
    assert first[0]["probability"] == first[1]["probability"]
    for records in ([RECORDS[0] | {"amount": 1.0}], [RECORDS[1], RECORDS[1] | {"card": "other"}]):
        with pytest.raises(IdTakenError, match=r"another \"(amount|card)\""):
            service.predict(records)
    assert rarecast.read_table(service.store)["model"].count() == 1


@pytest.mark.parametrize("unit", ["1s", "1m"])
def test_without_ids_a_retry_and_a_row_of_the_history_count_once(unit):
    history = as_of(LAUNCH).drop("id").with_columns(TIME.dt.truncate(unit))
    service, filed = new_service(history=history), as_of(LAUNCH).row(-1, named=True)
    records = [
        {k: v for k, v in r.items() if k in history and k not in ("fraud", "reported")}
        for r in (filed, RECORDS[0])
    ]
    answers = [service.predict([record]) for record in records * 2]
    assert answers[:2] == answers[2:]
    assert probabilities(answers[0]) == offline(records[:1], history)
    assert rarecast.read_table(service.store).height == history.height + 1
    assert service.labels([{"id": answers[1][0]["id"], "label": True}])["new"] == 1


def day(number):
    return LAUNCH + timedelta(days=number)


@pytest.mark.parametrize(
    ("labels", "kept"),
    [
        ([(1, day(2)), (1, day(3))], (1, day(2))),
        ([(1, day(3)), (1, day(2)), (1, None)], (1, day(2))),
        ([(1, day(2)), (0, day(5)), (1, day(2))], (0, day(5))),
        ([(0, day(5)), (1, day(2))], (0, day(5))),
        ([(0, None), (1, day(2))], (1, day(2))),
    ],
)
def test_labels_may_come_twice_and_in_any_order(opened, labels, kept):
    service = opened()
    service.predict(RECORDS[:1])
    for label, time in labels:
        service.labels([{"id": RECORDS[0]["id"], "label": label, "time": time}])
    assert rarecast.read_table(service.store).select("fraud", "label_time").row(-1) == kept


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"id": -5}, "no record with that id"),
        ({"label": "maybe"}, "but the labels are"),
        ({"time": "2020-01-01"}, "is before its record's"),
        ({"time": "soon"}, "cannot be read"),
    ],
)
def test_one_bad_label_refuses_them_all(opened, fault, words):
    service = opened()
    before = rarecast.read_table(service.store)
    with pytest.raises(DataError, match=rf"labels\[1\].*{words}"):
        service.labels([{"id": 1, "label": 1}, {"id": 2, "label": 1} | fault])
    assert rarecast.read_table(service.store).equals(before)


def test_a_new_key_is_joined_and_a_known_one_cannot_change(opened):
    service, other, record = opened(), opened(), RECORDS[0] | {"card": "new"}
    assert service.events("cards", [{"card": "NEW ", "age": 77}] * 2) == {"accepted": 2, "new": 1}
    cards = pl.concat(
        [tables()[1], pl.DataFrame({"card": "new", "age": 77})], how="vertical_relaxed"
    )
    related = related_as_of(END) | {"cards": cards}
    expected = model().predict_table([record], history=tables()[0], related=related)
    assert probabilities(other.predict([record])) == expected["probability"].to_list()
    with pytest.raises(IdTakenError, match='another "age"'):
        service.events("cards", [{"card": "new", "age": 20}])


def test_related_rows_are_checked_and_one_from_the_file_counts_once(opened):
    service, login = opened(), tables()[2].row(-1, named=True)
    assert service.events("logins", [login])["new"] == 0
    assert service.events("logins", [login, login])["new"] == 1  # two in the same second
    with pytest.raises(DataError, match=r'records\[1\], column "at"'):
        service.events("logins", [login, login | {"at": None}])
    with pytest.raises(DataError, match='Did you mean "logins"'):
        service.events("login", [login])


def test_a_fresh_history_adds_only_its_new_rows_and_labels():
    for id_name in ("id", None):
        first = new_service(LAUNCH, id=id_name)
        first.predict(RECORDS[:5])
        second = new_service(
            history=tables()[0][: RECORDS[-20]["id"]], store=first.store, id=id_name
        )
        assert probabilities(second.predict(RECORDS[-20:-19])) == offline(RECORDS[-20:-19])
        table = rarecast.read_table(first.store)
        assert table["id"].to_list() == list(range(RECORDS[-19]["id"]))
        assert table["fraud"].sum() == tables()[0][: RECORDS[-20]["id"]]["fraud"].sum()


def test_an_audit_lets_its_share_through_by_a_draw_that_only_the_store_knows(opened):
    risky = [RECORDS[0] | {"id": f"r{k}"} for k in range(400)]
    eager = model().retune(threshold=1e-9)
    service = opened(eager, blocks=["flagged"], audit=0.25)
    answers = service.predict(risky)
    audited = [answer["audited"] for answer in answers]
    assert 70 < sum(audited) < 130
    assert [answer["prediction"] for answer in answers] == [int(not a) for a in audited]
    assert service.predict(risky) == answers
    table = rarecast.read_table(service.store)[-400:]
    assert table["audited"].to_list() == audited == (~table["blocked"]).to_list()
    elsewhere = Service(
        eager, as_of(LAUNCH), related=related_as_of(END), id="id", blocks=["flagged"], audit=0.25
    )
    assert [answer["audited"] for answer in elsewhere.predict(risky)] != audited


def test_blocks_must_name_an_action_of_the_rule(opened):
    with pytest.raises(ValueError, match='only by "review", "block"'):
        opened(blocks=["approve"])


def test_a_shadow_is_stored_and_changes_no_answer(opened, tmp_path):
    challenger = model().retune(threshold=0.5, prevalence=0.2)
    challenger.save(tmp_path / "challenger.rarecast")
    service, history = opened(shadow=tmp_path / "challenger.rarecast"), unlabelled_since_launch()
    found = [p for record in RECORDS[:30] for p in service.predict([record])]
    assert probabilities(found) == offline(RECORDS[:30], history)
    expected = challenger.predict_table(RECORDS[:30], history=history, related=related_as_of(END))
    stored = rarecast.read_table(service.store)[-30:]
    assert stored["shadow_probability"].to_list() == expected["probability"].to_list()


def test_the_queue_ranks_a_periods_records_as_the_library_does(opened):
    queue = model("top=40,per=1d,one_per=card")
    service = opened(queue)
    for start in range(0, len(RECORDS), 50):
        service.predict(RECORDS[start : start + 50])
    scored = queue.predict_table(
        RECORDS,
        keep=["id", "timestamp"],
        history=unlabelled_since_launch(),
        related=related_as_of(END),
    )
    expected = scored.filter(day(1) <= TIME, prediction=1).sort("rank")
    assert [(p["rank"], p["id"]) for p in service.queue("2025-03-03")] == expected.select(
        "rank", "id"
    ).rows()
    assert service.queue("2031-01-01") == []
    with pytest.raises(DataError, match=r"needs \?period="):
        service.queue()


def test_a_failed_commit_leaves_no_trace_in_memory(opened, monkeypatch):
    service = opened()

    def full_disk(rows):
        raise StoreError("full")

    with monkeypatch.context() as patch:
        patch.setattr(service.running.replica.store, "commit", full_disk)
        for send in (
            partial(service.predict, [RECORDS[0] | later(-1)]),
            partial(service.labels, [{"id": RECORDS[0]["id"] - 1, "label": 1, "time": LAUNCH}]),
            partial(
                service.events,
                "logins",
                [{"card": RECORDS[0]["card"], "at": LAUNCH, "kind": "reset"}],
            ),
        ):
            with pytest.raises(StoreError):
                send()
    found = service.predict(RECORDS[:15])
    assert probabilities(found) == offline(RECORDS[:15], unlabelled_since_launch())


def test_two_workers_that_race_for_one_id_give_one_answer(opened):
    first, second = opened(), opened()
    answers = []

    def overtaken(replica):
        done = predict(Asked(as_json(RECORDS[:2])), replica)
        answers.append(second.predict(RECORDS[:1], reasons=1))
        return done

    assert as_json(first.do(overtaken).predictions[:1]) == answers[0]
    assert rarecast.read_table(first.store)["model"].count() == 2


def test_a_records_own_columns_keep_their_names_and_their_text(opened):
    service, odd = opened(), 'a "b\\\n); DROP TABLE rarecast_rows;\0 --'
    service.predict([RECORDS[0] | {"model": "A4", odd: odd, "id": "x'\"; --", "list": [1]}])
    row = rarecast.read_table(service.store).row(-1, named=True)
    assert (row["model"], row["id"], len(row["model_"])) == ("A4", "x'\"; --", 64)
    assert row[odd] == odd


def test_a_model_of_another_target_or_a_newer_format_is_refused(opened):
    table = pl.DataFrame({"x": np.arange(600.0) % 7, "spam": np.arange(600) % 9 == 0})
    with pytest.raises(DataError, match='has labels for "fraud"'):
        opened(rarecast.train(table, "spam", learner="logistic"))
    store = opened().store
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("UPDATE rarecast_store SET format = format + 1")
    for use in (opened, partial(rarecast.read_table, store)):
        with pytest.raises(DataError, match="Upgrade rarecast"):
            use()


def test_reasons_are_those_of_a_table(opened):
    service, history = opened(), unlabelled_since_launch()
    found = [p["reasons"] for record in RECORDS[:60] for p in service.predict([record], reasons=99)]
    table = model().predict_table(
        RECORDS[:60], history=history, related=related_as_of(END), reasons=99
    )
    expected = [cell for row in table.select(r"^reason_.*$").rows() for cell in row]
    assert [cell for reasons in found for r in reasons for cell in r.values()] == expected


def test_a_key_that_comes_after_its_records_is_joined_to_them():
    (_, cards, _), related = tables(), related_as_of(END)
    late = Service(model(), as_of(LAUNCH), related=related | {"cards": cards[40:]}, id="id")
    late.events("cards", cards[:40].to_dicts())
    assert any(
        feature.column and feature.column.name == "age"
        for feature in model()._model.history.features
    )
    assert probabilities(late.predict(RECORDS[:15])) == probabilities(
        new_service(id="id").predict(RECORDS[:15])
    )


def test_a_worker_notices_a_store_that_has_gone_back_in_time(opened):
    first, second = opened(), opened()
    with closing(sqlite3.connect(first.store)) as live, closing(sqlite3.connect(":memory:")) as old:
        live.backup(old)
        second.predict([RECORDS[0] | later(-k) for k in range(1, 4)])
        old.backup(live)
    first.predict(RECORDS[:5])
    asked = as_json([RECORDS[0] | later(1)])
    assert second.score(asked, 0, None) == first.score(asked, 0, None)


def test_ids_that_start_again_replace_no_row(opened):
    service, reused = (
        opened(),
        tables()[0].filter(TIME >= LAUNCH).with_columns(id=pl.int_range(pl.len())),
    )
    with pytest.raises(IdTakenError):
        service.predict([RECORDS[0] | {"id": 0}])
    with pytest.raises(DataError, match="row 1: the store has another record with this id"):
        opened(history=reused)
    assert rarecast.read_table(service.store)["timestamp"].max() < LAUNCH


def test_a_row_like_one_of_a_file_but_for_its_own_code_is_new():
    related = related_as_of(LAUNCH)
    related["logins"] = related["logins"].with_row_index("login")
    service = Service(model(), as_of(LAUNCH), related=related)
    login, payment = related["logins"].row(-1, named=True), as_of(LAUNCH).row(-1, named=True)
    assert service.events("logins", [login | {"login": 10**6}])["new"] == 1
    service.predict([payment | {"id": 10**6}])
    assert rarecast.read_table(service.store)["id"][-2:].to_list() == [payment["id"], 10**6]


def test_a_csv_keeps_its_spellings_and_a_later_one_corrects_its_labels(tmp_path):
    history = as_of(LAUNCH).with_columns(pl.col("id").cast(pl.Float64), mass=pl.lit("1,5 kg"))
    history.write_csv(tmp_path / "first.csv")
    first = new_service(history=tmp_path / "first.csv", id="id")
    first.predict([RECORDS[0] | {"mass": "2,5 kg"}])
    reversed_id, sent_id = history.filter(fraud=1)["id"][:2].cast(int)
    first.labels([{"id": sent_id, "label": 1, "time": history.filter(id=sent_id)["timestamp"][0]}])
    is_kept = ~pl.col("id").is_in([float(reversed_id), float(sent_id)])
    history = history.with_columns(
        pl.when(is_kept).then("reported"), fraud=pl.col("fraud") * is_kept
    )
    history.write_csv(tmp_path / "second.csv")
    new_service(history=tmp_path / "second.csv", id="id", store=first.store)
    table = rarecast.read_table(first.store)
    assert table["id"].to_list() == list(range(history.height + 1))
    assert table["fraud"][[reversed_id, sent_id]].to_list() == [0, 1]
    assert table["mass"][-2:].to_list() == [1.5, 2.5]


def test_a_row_that_another_model_accepted_cannot_stop_a_worker(opened):
    first, second = opened(), opened()
    odd = Row(
        OF_RECORDS,
        "odd",
        {"timestamp": "2025-03-02T00:00:01", "card": "c" * 20_000, "amount": None},
    )
    first.running.replica.store.commit([odd])
    assert None not in probabilities(second.predict(RECORDS[:3]))
    with pytest.raises(ValueError, match="Give it as --store"):
        new_service(history=first.store)


def test_a_retry_of_a_request_with_an_unscored_record_gets_its_answers(opened):
    service, records = opened(), [RECORDS[0], RECORDS[1] | {"timestamp": datetime(2052, 1, 1)}]
    first = service.predict(records)
    assert [probability is None for probability in probabilities(first)] == [False, True]
    assert service.predict(records) == first


def test_the_manuals_statement_deletes_a_persons_rows(opened):
    service, page = opened(), (Path(__file__).parents[2] / "docs/reference/store.md").read_text()
    service.predict([RECORDS[0] | {"card": 17}, RECORDS[1] | {"card": "17"}, RECORDS[2]])
    statement = re.search("DELETE .*json_extract.*", page)[0].replace("C17", "17")
    with closing(sqlite3.connect(service.store)) as database, database:
        assert database.execute(statement).rowcount == 2
    assert rarecast.read_table(service.store)["model"].count() == 1


def test_the_service_starts_with_codes_that_differ_in_their_zeros():
    codes = np.random.default_rng(0).choice(["007", "7", "A1"], 900)
    table = pl.DataFrame({"code": codes, "y": (codes == "7") & (np.arange(900) % 3 == 0)})
    service = Service(rarecast.train(table, "y", learner="logistic"))
    low, high = service.score([{"code": "007"}, {"code": "7"}], 0, None)
    assert low.probability < high.probability
