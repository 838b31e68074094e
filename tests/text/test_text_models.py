"""Free text, from its detection to a saved model."""

import pickle
import uuid
import warnings
import zipfile
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import rarecast
from rarecast._training.features import text
from tests.preparing import prepared_with
from tests.seams import set_limits
from tests.synthetic import codes, estimate, in_parts, messages

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread")
TABLE, NEW = messages(), messages(4000, seed=1)
RANDOM = np.random.default_rng(0)


def fit(table=TABLE, **options):
    return rarecast.train(table, "y", **{"learner": "logistic"} | options)


def auc(model, rows=NEW, **options):
    return roc_auc_score(rows["y"], model.predict_proba(rows, **options)[:, 1])


def joined(choices, count, separator=" "):
    return [separator.join(row) for row in RANDOM.choice(choices, (500, count))]


@pytest.fixture(scope="module")
def model():
    return fit(learner="auto", test_size=0)


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("text", TABLE["note"]),
        ("text", [note[:11].capitalize() for note in TABLE["note"]]),
        ("text", [note if k % 9 == 0 else None for k, note in enumerate(TABLE["note"])]),
        ("text", joined([*"今日は無料です連絡をください"], 12, "")),
        (
            "text",
            [note if k % 6 == 0 else "No comment left" for k, note in enumerate(TABLE["note"])],
        ),
        ("text", [note if k % 6 == 0 else "ok" for k, note in enumerate(TABLE["note"])]),
        ("text", TABLE["note"].str.to_uppercase()),
        ("category", [f"Mrs. {note[:17].title()}" for note in TABLE["note"]]),
        ("category", [f"INV US AB{k}" for k in range(500)]),
        ("category", joined([*"山田佐藤太郎花子高橋"], 5, "")),
        ("category", [note[:11].title() for note in TABLE["note"]]),
        ("category", TABLE["note"].gather(RANDOM.integers(0, 40, 3000))),
        ("category", [str(uuid.UUID(bytes=RANDOM.bytes(16))) for _ in range(500)]),
        ("category", [RANDOM.bytes(20).hex() for _ in range(500)]),
        ("category", joined(["GB29", "6016", "AB", "1331", "X9"], 5)),
        ("category", [f"{note[:5]}@{note[6:11]}.org" for note in TABLE["note"]]),
    ],
)
def test_prose_titles_and_unspaced_scripts_are_text_and_names_and_codes_are_not(kind, cells):
    assert rarecast.scan_table({"a": cells}).infer(["a"])[0][0].kind == kind


def test_text_is_learnt_and_the_out_of_fold_figures_hold(model):
    assert auc(model) > 0.85
    assert estimate(model.report, "roc_auc") == pytest.approx(auc(model), abs=0.04)
    assert model.predict_proba(NEW)[:, 1].mean() == pytest.approx(NEW["y"].mean(), rel=0.12)


@pytest.mark.parametrize("options", [{}, {"time": "x", "learner": "lightgbm"}, {"groups": "g"}])
def test_random_words_give_an_auc_of_a_half(options):
    noise = messages(signal=0).with_row_index("g")
    if "groups" in options:  # whose rows are copies
        noise = pl.concat([noise[:1500]] * 2)
    found = fit(noise, test_size=0, ignore=[] if "groups" in options else "g", **options)
    assert estimate(found.report, "roc_auc") == pytest.approx(0.5, abs=0.065)


def test_a_queue_finds_nothing_in_random_words():
    noise = messages(signal=0)
    found = fit(noise, test_size=0, threshold="top=300")
    assert estimate(found.report, "precision") == pytest.approx(noise["y"].mean(), abs=0.05)


@pytest.mark.parametrize("time", [None, "x"])
def test_no_folds_model_sees_a_score_that_used_its_held_out_labels(time):
    data = prepared_with(TABLE, time=time)
    sample, fold = data.uniform_sample, 3
    held_out = sample.fold_ids == fold
    flipped = replace(
        sample, targets=replace(sample.targets, event=sample.targets.event ^ held_out)
    )
    frame = TABLE[sample.targets.position]
    other = text.with_text_models(replace(data, uniform_sample=flipped, cells=frame)).uniform_sample
    everything, own = np.ones(len(held_out), bool), data.split.index_of(fold)
    np.testing.assert_array_equal(other.inputs(everything, own), sample.inputs(everything, own))
    np.testing.assert_array_equal(other.matrix[held_out], sample.matrix[held_out])
    assert (other.inputs(everything, own + 1) != sample.inputs(everything, own + 1)).any()


def test_records_files_and_saved_models_give_the_same_scores(model, tmp_path):
    rows = pl.concat([NEW[:200], NEW[:3].with_columns(note=pl.Series(['a,\n"b"', "!?", "😀"]))])
    expected = model.predict_proba(rows)
    model.save(tmp_path / "m")
    rows.write_csv(tmp_path / "rows.csv")
    for copy in rarecast.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict_proba(tmp_path / "rows.csv"), expected)
    np.testing.assert_array_equal(np.vstack([*map(model.predict_proba, rows.to_dicts())]), expected)
    with zipfile.ZipFile(tmp_path / "m") as archive:
        assert not any(b"efund" in archive.read(name) for name in archive.namelist())


def test_the_test_figures_are_those_of_the_saved_model():
    tested = fit(TABLE.with_row_index("t"), time="t", test_size=0.2, refit=False)
    assert estimate(tested.report, "roc_auc") == pytest.approx(auc(tested, TABLE[2400:]), abs=1e-12)


def test_a_sampled_table_gives_true_probabilities_whatever_its_parts(tmp_path, monkeypatch):
    set_limits(monkeypatch, profiled_non_events=1500, text_characters=40_000)
    table = messages(8000)
    whole, parts = (
        fit(each, negatives_per_positive=2, n_jobs=2)
        for each in (table, in_parts(table, tmp_path / "p", 3))
    )
    np.testing.assert_allclose(whole.predict_proba(NEW), parts.predict_proba(NEW), rtol=1e-9)
    assert whole.predict_proba(NEW)[:, 1].mean() == pytest.approx(NEW["y"].mean(), rel=0.12)
    assert auc(whole) > 0.85


def test_a_reason_names_the_words_that_weighed_most(model):
    with pytest.warns(rarecast.DataWarning, match="drift"):
        reasons = model.predict_table(NEW.filter(pl.col("note").str.contains("Refund")), reasons=1)
    assert (reasons["reason_1"] == "note").all()
    assert reasons["reason_1_value"].str.starts_with("Refund").mean() > 0.95


def test_a_table_of_nothing_but_unspaced_text():
    letters = np.array([chr(0x4E00 + k) for k in range(300)])
    notes = ["".join(row) for row in RANDOM.choice(letters, (2000, 12))]
    event = RANDOM.random(2000) < 0.1
    notes = [f"{n[:5]}キャンセル料{n[5:]}" if y else n for n, y in zip(notes, event, strict=True)]
    found = fit({"note": notes, "y": event})
    [reason] = found.predict_table([{"note": "一丁七万キャンセル料丈三"}], reasons=1).to_dicts()
    assert reason["prediction"]
    assert "キャンセル料" in reason["reason_1_value"]
    with pytest.raises(rarecast.DataError, match="note"):
        found.predict([{"other": 1}])


def test_several_texts_with_gaps_weights_and_history():
    def table(seed):
        rows = messages(3000, seed).with_row_index("t")
        return rows.with_columns(
            title=pl.when(pl.col("t") % 2 == 0).then("note"),
            note=pl.when(pl.col("t") % 2 == 1).then("note"),
            id=pl.col("t") % 50,
            w=1 + pl.col("t") % 3,
        )

    found = fit(table(0), time="t", entities="id", label_delay=10, sample_weight="w", test_size=0)
    later = table(1).with_columns(pl.col("t") + 3000)
    assert auc(found, later, history=table(0)) > 0.8


def test_compare_and_the_classifier_take_text():
    assert estimate(rarecast.compare(TABLE, "y", learner="logistic"), "roc_auc", "all rows") > 0.8
    classifier = rarecast.RareEventClassifier(learner="logistic").fit(
        TABLE.select("note"), TABLE["y"]
    )
    assert roc_auc_score(NEW["y"], classifier.predict_proba(NEW.select("note"))[:, 1]) > 0.85


@pytest.mark.filterwarnings("ignore:.*newly-missing")
def test_a_text_may_be_empty_and_its_column_may_not_be_absent(model):
    assert (model.predict_proba(NEW[:5].with_columns(note=None))[:, 1] < 0.3).all()
    with pytest.raises(rarecast.DataError, match='no column "note"'):
        model.predict_proba(NEW[:5].rename({"note": "memo"}))
    with pytest.raises(rarecast.DataError, match="reads 2 columns"):
        model.predict_table(NEW.select("x").to_numpy())


def test_a_long_cell_is_cut_with_a_finding(model):
    start = "lorem " * 1666 + "four"
    with pytest.warns(rarecast.DataWarning, match="text-cut"):
        cut = model.predict_proba({"note": start + " Refund", "x": 0})
    np.testing.assert_array_equal(cut, model.predict_proba({"note": start, "x": 0}))
    assert "text-cut" in codes(
        fit(pl.concat([TABLE, TABLE[:1].with_columns(note=pl.lit(start * 2))]), test_size=0)
    )


def test_drift_and_seen_rows_are_noticed_in_text(model):
    with warnings.catch_warnings(action="error"):
        model.predict_table(NEW)
    with pytest.warns(rarecast.DataWarning) as seen:
        model.predict_table(NEW.with_columns(pl.col("note") + " refund"))
    assert any(
        'In "note", the share of rows whose words score' in str(each.message) for each in seen
    )
    for rows, is_seen in ((TABLE, True), (NEW, False)):
        assert (
            "seen-rows" in {each.code for each in model.evaluate(rows, allow="seen-rows").findings}
        ) == is_seen
