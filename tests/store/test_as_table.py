"""A store is a table for training, scoring and judging, with nothing to say about its columns."""

from types import SimpleNamespace
from urllib.parse import quote

import polars as pl
import pytest

import rarecast
from rarecast._storage.archive import load_model
from rarecast._tables.table import open_table
from rarecast._workflows.evaluate.predictions import evaluate_columns
from tests.postgres import PASSWORD, postgres_programs, postgres_server
from tests.seams import main
from tests.store.served import (
    LAUNCH,
    PLAIN,
    TODAY,
    cards,
    command,
    figures,
    known_at,
    payments,
    served,
    stream,
)

pytestmark = pytest.mark.usefixtures("one_thread")

ROWS = payments()
BEFORE, LATER = known_at(ROWS, LAUNCH), ROWS.filter(pl.col("day") >= LAUNCH)
FINAL = ROWS.filter(pl.col("day") < LAUNCH).drop("reported")
RATE = (LATER["fraud"] == "fraud").mean()


@pytest.fixture(scope="module")
def acted(tmp_path_factory):
    """Serve a model that has no label roles, with blocks, an audit and a challenger."""
    folder = tmp_path_factory.mktemp("acted")
    model = rarecast.train(FINAL, "fraud", **PLAIN)
    shadow = rarecast.train(FINAL.drop("z"), "fraud", **PLAIN)
    shadow.save(folder / "shadow")
    service = served(model, FINAL, folder, shadow=folder / "shadow", blocks=["flagged"], audit=0.5)
    stream(service, ROWS, LAUNCH, TODAY)
    return SimpleNamespace(model=model, shadow=shadow, store=service.store, service=service)


@pytest.fixture(scope="module")
def related(tmp_path_factory):
    """Serve a model with label times, entities and a related table."""
    tables = {"cards": {"data": cards(), "on": "card"}}
    options = PLAIN | {"label_time": "reported", "entities": "card", "related": tables}
    model, folder = rarecast.train(BEFORE, "fraud", **options), tmp_path_factory.mktemp("related")
    service = served(model, BEFORE, folder, related={"cards": cards(), "spare": cards()})
    stream(service, ROWS, LAUNCH, TODAY)
    return SimpleNamespace(model=model, store=service.store, service=service)


def test_a_model_is_judged_on_the_records_with_their_late_and_hidden_labels(acted):
    report = acted.model.evaluate(acted.store)
    found, truth = figures(report), figures(acted.model.evaluate(LATER))
    assert found["event_rate"] == pytest.approx(RATE, rel=0.12)
    assert found["roc_auc"] == pytest.approx(truth["roc_auc"], abs=0.03)
    assert found["recall"] == pytest.approx(truth["recall"], abs=0.08)
    [note] = [f.message for f in report.findings if f.code == "store-rows"]
    assert f"{FINAL.height:,} rows" in note


def test_the_logged_scores_get_the_figures_of_their_models(acted, capsys):
    names = {"probability": "model", "shadow_probability": "challenger"}
    logged = rarecast.Report(
        evaluate_columns(open_table(acted.store), probability=list(names), threshold=0.3)
    )
    scored = acted.model.evaluate(acted.store, against=acted.shadow)
    for column, model in names.items():
        ours, theirs = figures(logged, column), figures(scored, model)
        for metric in ("event_rate", "roc_auc", "precision", "recall", "log_loss"):
            assert ours[metric] == pytest.approx(theirs[metric], rel=0.01)
    words = ["evaluate", acted.store, *(f"--probability={name}" for name in names)]
    assert command(capsys, *words)["comparisons"]
    assert main([*words, "--report", f"{acted.store}.html"]) == 0
    assert main(["evaluate", acted.store, "--prediction", "prediction"]) == 0


def test_monitor_and_retune_leave_out_the_rows_of_training(acted):
    report = acted.model.monitor(acted.store, every=20)
    assert report.periods["period"].min() == LAUNCH
    assert not [f for f in report.findings if f.level == "warning" and "labels" not in f.code]
    retuned = acted.model.retune(acted.store)
    assert retuned.predict_proba(LATER)[:, 1].mean() == pytest.approx(RATE, rel=0.12)
    with pytest.raises(rarecast.DataError, match="no record that the service got after"):
        retuned.evaluate(acted.store)


def test_events_with_no_label_times_need_a_delay(acted):
    with pytest.raises(rarecast.DataError, match="--label-delay") as refusal:
        rarecast.train(acted.store, "fraud", **PLAIN)
    assert refusal.value.code == "unlabelled-rows"
    model = rarecast.train(acted.store, "fraud", **PLAIN, label_delay=30)
    assert model.features == ["x", "z"]
    assert model.recipe["options"]["logged"] == "probability"
    assert model.predict_proba(LATER)[:, 1].mean() == pytest.approx(RATE, rel=0.12)


def test_events_alone_with_no_time_are_refused(tmp_path):
    model = rarecast.train(FINAL.select("x", "z", "fraud"), "fraud", learner="logistic")
    service = served(model, None, tmp_path)
    service.predict(LATER[:500].select("key", "x", "z").to_dicts())
    service.labels(LATER[:500].filter(fraud="fraud").select(id="key", label="fraud").to_dicts())
    for use in (model.evaluate, lambda store: rarecast.train(store, "fraud")):
        with pytest.raises(rarecast.DataError, match="Send the non-events' labels too"):
            use(service.store)


def test_a_store_with_no_labels_yet_can_be_monitored(acted, tmp_path):
    service = served(acted.model, FINAL, tmp_path)
    service.predict(LATER[:1000].drop("fraud", "reported").to_dicts())
    assert set(acted.model.monitor(service.store).periods["basis"]) == {"expected"}


def test_training_takes_the_roles_and_learns_from_no_added_column(related):
    tables = {"cards": {"on": "card"}}
    model = rarecast.train(
        related.store, "fraud", ignore="card", related=tables, learner="logistic"
    )
    assert model.recipe["options"]["label_time"] == "reported"
    assert set(model.recipe["data"]["columns"]) == {"day", "x", "z", "tier", "fraud", "reported"}
    assert model.classes == ("fine", "fraud")
    mean = model.predict_proba(LATER, history=related.store)[:, 1].mean()
    assert mean == pytest.approx(RATE, rel=0.12)


def test_backtest_and_compare_read_a_store(related, capsys):
    options = "--target fraud --time day --ignore card --learner logistic --related-on cards=card"
    for words in ("backtest --every 20 --periods 1", "compare --n-bags 1"):
        assert command(capsys, *words.split(), related.store, *options.split())["metrics"]


def test_a_store_is_its_own_history_and_has_its_related_tables(related, tmp_path, capsys):
    model, store = related.model, related.store
    assert "tier" in model._model.column_names
    logged = rarecast.read_table(store)["probability"][-LATER.height :].to_numpy()
    assert model.predict_proba(store)[-LATER.height :, 1] == pytest.approx(logged, abs=0.05)
    assert figures(model.evaluate(store))["event_rate"] == pytest.approx(RATE, rel=0.12)
    given = {"cards": cards().with_columns(tier=1 - pl.col("tier"))}
    assert (model.predict_proba(store, related=given) != model.predict_proba(store)).all()
    LATER.write_parquet(tmp_path / "later.parquet")
    path = related.service.path
    assert main(["predict", str(path), str(tmp_path / "later.parquet"), "--history", store]) == 0
    assert "option-ignored" not in capsys.readouterr().err
    command(capsys, "monitor", path, store)
    command(capsys, "retune", path, store, "-o", tmp_path / "new")
    assert load_model(tmp_path / "new").record.provenance.stores


def test_under_a_delay_old_records_with_no_label_are_non_events(tmp_path):
    model = rarecast.train(FINAL, "fraud", **PLAIN, label_delay=30, entities="card")
    store = stream(served(model, FINAL, tmp_path), ROWS, LAUNCH, TODAY).store
    rate = (LATER.filter(pl.col("day") < TODAY - 30)["fraud"] == "fraud").mean()
    assert figures(model.evaluate(store))["event_rate"] == pytest.approx(rate, rel=0.01)
    again = rarecast.train(store, "fraud", ignore="card", learner="logistic")
    assert again.recipe["options"]["label_delay"] == 30


def test_a_store_can_be_the_test_table_of_compare(acted):
    report = rarecast.compare(FINAL, "fraud", test=acted.store, n_bags=1, **PLAIN)
    assert figures(report, "default")["event_rate"] == pytest.approx(RATE, rel=0.12)


def test_no_output_replaces_a_store(related, capsys):
    model, store = str(related.service.path), related.store
    for words in (
        ["train", store, "--like", model, "-o", store],
        ["train", store, "--like", model, "-o", f"{store}-wal"],
        ["predict", model, store, "-o", store],
        ["retune", model, store, "-o", store],
    ):
        assert main(words) == 2
        assert "would overwrite an input" in capsys.readouterr().err
    assert command(capsys, "inspect", store)["rows"] == ROWS.height
    with pytest.raises(rarecast.DataError, match="Give it alone"):
        rarecast.read_table([store, store])


@pytest.mark.skipif(not postgres_programs(), reason="needs PostgreSQL")
def test_a_password_is_never_shown(acted, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    acted.model.save("m")
    with postgres_server() as connection:
        url = f"postgresql://test:{PASSWORD}@{quote(connection.info.host, safe='')}/postgres"
        service = stream(served(acted.model, None, tmp_path, store=url), ROWS, 120, TODAY)
        service.running.replica.store.close()
        for line, status in {
            "train URL --like m -o new --report a.html --report a.json": 0,
            "evaluate URL --model m --history URL --related t=URL --report b.html": 0,
            "inspect URL": 0,
            "inspect URL_absent": 1,
            "inspect URL URL": 2,
            "predict m URL --related URL": 2,
            "predict URL m": 1,
            "train URL --like m -o URL": 2,
        }.items():
            assert main(line.replace("URL", url).split()) == status, line
            assert PASSWORD not in "".join(capsys.readouterr())
    assert not [path for path in tmp_path.iterdir() if PASSWORD.encode() in path.read_bytes()]
    assert PASSWORD not in repr(load_model("new"))


@pytest.mark.parametrize("share", [0.7, 0.999])
def test_where_non_events_are_sent_too_a_missing_label_is_none(acted, tmp_path, share):
    service = served(acted.model, None, tmp_path)
    service.predict(LATER.drop("fraud", "reported").to_dicts())
    is_sent = (pl.col("key") * 383 % 1000 < 1000 * share) & (pl.col("day") < TODAY - 10)
    early_events = (pl.col("day") >= TODAY - 10) & (pl.col("fraud") == "fraud")
    service.labels(LATER.filter(is_sent | early_events).select(id="key", label="fraud").to_dicts())
    allow = ["unlabelled-rows"] if share < 0.9 else []
    if allow:
        with pytest.raises(rarecast.DataError, match="of its older records have no label"):
            acted.model.evaluate(service.store)
    found = figures(acted.model.evaluate(service.store, allow=allow))
    expected = figures(acted.model.evaluate(LATER.filter(is_sent)))
    for name in ("event_rate", "precision"):
        assert found[name] == pytest.approx(expected[name], rel=0.05)


def test_an_audited_record_counts_as_flagged(acted):
    report = evaluate_columns(open_table(acted.store), "fraud", prediction=["prediction"])
    expected = figures(acted.model.evaluate(acted.store))["recall"]
    assert figures(rarecast.Report(report), "prediction")["recall"] == pytest.approx(
        expected, rel=0.02
    )


def test_a_weight_and_a_column_that_only_the_file_had_are_no_features(tmp_path):
    is_event = pl.col("fraud") == "fraud"
    sample = FINAL.filter(is_event | (pl.col("key") % 3 == 0))
    sample = sample.with_columns(w=pl.when(is_event).then(1).otherwise(3), land=pl.lit("NO"))
    model = rarecast.train(sample, "fraud", sample_weight="w", **PLAIN)
    service = stream(served(model, sample, tmp_path), ROWS, LAUNCH, TODAY)
    successor = rarecast.train(service.store, "fraud", label_delay=30, **PLAIN)
    assert not {"w", "land"} & set(successor.features)
    assert successor.predict_proba(LATER)[:, 1].mean() == pytest.approx(RATE, rel=0.15)


def test_pending_labels_leave_out_their_blocked_records_too(acted, tmp_path):
    service = served(acted.model, None, tmp_path, blocks=["flagged"], audit=0.5)
    service.predict(LATER.drop("fraud", "reported").to_dicts())
    matured = LATER.filter(pl.col("day") < LAUNCH + 25)
    service.labels(matured.select(id="key", label="fraud", time=pl.col("day") + 35).to_dicts())
    found, expected = (figures(acted.model.evaluate(rows)) for rows in (service.store, matured))
    assert found["flag_rate"] == pytest.approx(expected["flag_rate"], rel=0.1)


def test_a_record_that_the_history_has_counts_once_without_entities(acted, tmp_path):
    service = served(acted.model, FINAL, tmp_path, id=None)
    service.predict(FINAL[-5:].drop("fraud").to_dicts())
    assert rarecast.read_table(service.store)["fraud"].equals(FINAL["fraud"])


def test_events_that_are_slower_than_non_events_are_waited_for(acted, tmp_path):
    service, is_event = served(acted.model, None, tmp_path), pl.col("fraud") == "fraud"
    rows = LATER.filter(~is_event | (pl.col("key") % 3 == 0))  # too few for their lack to show
    service.predict(rows.drop("fraud", "reported").to_dicts())
    delay = pl.when(is_event).then(30).otherwise(1)
    labels = rows.select(id="key", label="fraud", time=pl.col("day") + delay)
    service.labels(labels.filter(pl.col("time") < TODAY).to_dicts())
    rate = rows.filter(pl.col("day") < TODAY - 30).select(is_event.mean()).item()
    assert figures(acted.model.evaluate(service.store))["event_rate"] == pytest.approx(
        rate, rel=0.05
    )


def test_labels_for_the_reviewed_records_alone_are_refused(acted, tmp_path):
    service = served(acted.model, None, tmp_path)
    answers = service.predict(LATER.drop("fraud", "reported").to_dicts())
    reviewed = LATER.filter(pl.Series([answer["probability"] > 0.25 for answer in answers]))
    service.labels(reviewed.select(id="key", label="fraud", time=pl.col("day") + 1).to_dicts())
    with pytest.raises(rarecast.DataError, match="of its older records have no label"):
        acted.model.evaluate(service.store)


def test_labels_count_alike_from_a_request_a_retry_and_a_file(acted, tmp_path):
    first, rows = served(acted.model, None, tmp_path), LATER.drop("reported")
    first.predict(rows.drop("fraud").to_dicts())
    first.labels(rows[::3].select(id="key", label="fraud").to_dicts())
    first.predict(rows[1::3].to_dicts())
    served(acted.model, rows[2::3], tmp_path)
    assert figures(acted.model.evaluate(first.store))["event_rate"] == pytest.approx(RATE)
