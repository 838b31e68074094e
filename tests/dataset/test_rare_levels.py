"""A value that few rows share is written nowhere in clear, and is kept only where it helps."""

import pickle
import re
import warnings
import zipfile

import duckdb
import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast._core.column import Column
from rarecast._dataset.categories.level_tests import levels_help
from rarecast._dataset.sample import Sample
from rarecast._features.inputs import Input, Schema, hash_level
from rarecast._rows.targets import Targets
from rarecast._server.openapi import describe_service
from tests.seams import scorer_of, set_limits

ROWS = 3000
pytestmark = pytest.mark.usefixtures("few_resamples", "rough_charts")


def _table(who, effect=0.0, seed=0):
    """Return a synthetic table whose log-odds are those of ``x``, plus an effect for each row."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=len(who))
    y = x + effect + rng.logistic(size=len(who)) > 2.5
    return pl.DataFrame({"x": x, "who": [f" Sécret {k}" for k in who], "y": y})


def _telling_table():
    rng = np.random.default_rng(1)
    who = rng.integers(900, size=ROWS)
    return _table(who, rng.normal(0, 2, 900)[who])


def _train(table, **options):
    options = {"learner": "logistic", "test_size": 0, "n_jobs": 1, "n_bags": 1} | options
    return rarecast.train(table, "y", **options)


def _secrets(model, folder):
    """Return the numbers of the secrets in a model's file and on its page."""
    model.save(folder / "model")
    model.report.save(folder / "page.html")
    with zipfile.ZipFile(folder / "model") as archive:
        written = archive.read("model.json") + (folder / "page.html").read_bytes()
    return set(map(int, re.findall(rb"cret (\d+)", written)))


def _notes(model):
    return " ".join(str(each) for each in model.report.findings)


def _exported_scores(model, rows, folder, **options):
    model.export(folder / "model.sql", table="scored", **options)
    database = duckdb.connect()
    database.register("scored", rows.to_arrow())
    return database.sql((folder / "model.sql").read_text("utf-8")).fetchnumpy()["probability"]


@pytest.fixture(scope="module")
def hashed():
    return _train(_telling_table())


def test_a_column_of_many_useless_values_is_left_out(tmp_path):
    model = _train(_table(np.random.default_rng(2).integers(350, size=ROWS)))
    assert list(model.features) == ["x"]
    assert re.search(r'do not help beyond chance: "who".*\[identifier-column\]', _notes(model))
    assert not _secrets(model, tmp_path)


@pytest.mark.parametrize("options", [{"types": {"who": "category"}}, {"ignore": "x"}])
def test_a_useless_column_that_must_stay_is_hashed_whole(options, tmp_path):
    model = _train(_table(np.random.default_rng(2).integers(350, size=ROWS)), **options)
    assert "who" in model.features
    assert not _secrets(model, tmp_path)
    with pytest.raises(ValueError, match='names no value of "who"'):
        model.effects("who")


def test_rare_values_that_help_score_as_they_would_in_clear(hashed, tmp_path):
    table = _telling_table()
    clear = _train(table, allow=["rare-levels"])
    counts = table["who"].value_counts()
    common = {int(text.split()[1]) for text in counts.filter(pl.col("count") >= 10)["who"]}
    assert _secrets(hashed, tmp_path) == common
    assert len(_secrets(clear, tmp_path)) == len(counts)

    rows = table.head(300).with_columns(pl.col("who").str.to_uppercase())
    expected = clear.predict_proba(rows)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(hashed)).predict_proba(rows), expected)
    np.testing.assert_array_equal(hashed.predict_proba(rows.head(3).to_dicts()), expected[:3])
    assert np.ptp(hashed.predict_proba(rows.with_columns(x=0.1))[:, 1]) > 0.2
    exported = _exported_scores(clear, table.head(300), tmp_path)
    np.testing.assert_allclose(exported, expected[:, 1], rtol=1e-9)


@pytest.mark.parametrize("name", ["model.sql", "model.onnx"])
def test_hashed_values_stop_an_export(hashed, name, tmp_path):
    with pytest.raises(ValueError, match='"who" are stored as hashes') as caught:
        hashed.export(tmp_path / name)
    assert caught.value.code == "rare-levels"
    assert not (tmp_path / name).exists()
    hashed.export(tmp_path / name, allow=["rare-levels"])
    assert len(set(re.findall(rb"cret (\d+)", (tmp_path / name).read_bytes()))) < 10


@pytest.mark.parametrize("learner", ["logistic", "lightgbm"])
def test_a_few_stray_values_are_pooled_and_export(learner, tmp_path):
    who = np.append(np.arange(1000) % 4, [70, 71, 71, 71])
    table = _table(who, who % 2)
    small = {"learner_params": {"num_iterations": 20}} if learner == "lightgbm" else {}
    model = _train(table, learner=learner, **small)
    assert _secrets(model, tmp_path) == {0, 1, 2, 3}

    rows = table.tail(8)
    with warnings.catch_warnings(action="error"):
        scores = rarecast.load(tmp_path / "model").predict_proba(rows)[:, 1]
        model.predict_proba(rows.row(-1, named=True))
    np.testing.assert_allclose(_exported_scores(model, rows, tmp_path), scores, rtol=1e-9)
    with pytest.warns(rarecast.DataWarning, match="unseen-category"):
        model.predict_proba(table.tail(50).with_columns(pl.col("who").str.replace("70", "72")))


def test_one_persons_many_rows_count_once_with_groups(tmp_path):
    person = np.arange(ROWS) // 20
    table = _table(np.where(person < 10, 100 + person, person % 3)).with_columns(person=person)
    assert _secrets(_train(table, groups="person"), tmp_path) == {0, 1, 2}


@pytest.mark.parametrize("groups", [None, "row"])
def test_rows_outside_the_sample_count_too(groups, monkeypatch, tmp_path):
    set_limits(monkeypatch, profiled_non_events=300)
    who = np.append(np.arange(ROWS) % 2, [7] * 10 + [8] * 9)
    table = _table(who).with_row_index("row")
    model = _train(table, groups=groups, ignore=() if groups else "row")
    assert _secrets(model, tmp_path) == {0, 1, 7}


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
def test_a_retuned_model_quotes_no_unseen_value(tmp_path):
    model = _train(_table(np.arange(1000) % 3))
    retuned = model.retune(data=_table(np.append(555, np.arange(1000) % 3), seed=1))
    assert "unseen-category" in _notes(retuned)
    assert _secrets(retuned, tmp_path) == {0, 1, 2}


def test_the_service_starts_and_describes_no_value():
    who = np.arange(1000) % 3
    running = scorer_of(_train(_table(who, 2.0 * (who == 1)))).running
    assert "cret 1" not in str(
        describe_service(running.scorer, running.deployment, needs_token=False)
    )


def test_the_note_on_codes_quotes_none(tmp_path):
    table = _table(np.arange(1000) % 3).with_columns(phone=pl.format("0755{}", pl.int_range(1000)))
    table.write_csv(tmp_path / "table.csv")
    notes = _notes(_train(tmp_path / "table.csv"))
    assert "codes-kept" in notes
    assert "0755" not in notes


def test_the_hash_of_a_level_never_changes():
    assert hash_level("åsa", Column("who", "category"), "salt") == "3c40df78a1bfa724"


def _helps(level, event, partner=None, number=None, group=None):
    rng, rows = np.random.default_rng(0), len(level)
    partner = rng.integers(3, size=rows) if partner is None else partner
    number = rng.normal(size=rows) if number is None else number
    categories = [
        Input(Column(name, "category"), tuple(map(str, range(codes.max() + 1))))
        for name, codes in (("level", level), ("partner", partner))
    ]
    schema = Schema((*categories, Input(Column("number", "number"))))
    targets, everything = Targets(np.arange(rows), event, group=group), np.ones(rows, bool)
    matrix = np.column_stack([level, partner, number])
    sample = Sample(targets, np.zeros(rows, int), matrix, everything, 1.0, 0)
    return levels_help(sample, schema, 0, everything)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_levels_of_pure_noise_do_not_help(is_grouped):
    rng, found = np.random.default_rng(0), 0
    for trial in range(100):
        group = np.arange(1200) // (6 if is_grouped else 1)
        level = (rng.zipf(1.3, 1200) % 400 if trial % 2 else rng.integers(150, size=1200))[group]
        partner, number = rng.integers(3, size=1200), rng.normal(size=1200) + level % 5
        # The label follows the other columns and the group, and not the level.
        log_odds = partner + 2 * rng.normal(size=1200)[group] + rng.logistic(size=1200)
        found += _helps(level, log_odds > 5, partner, number, group if is_grouped else None)
    assert found <= 1


@pytest.mark.parametrize("way", ["rate", "one level", "count", "cross", "residual"])
def test_each_way_of_helping_is_found(way):
    rng = np.random.default_rng(0)
    level, partner = rng.integers(200, size=4000), rng.integers(2, size=4000)
    effect, deviation = rng.normal(size=200), rng.normal(size=4000)
    if way == "count":
        level = np.append(np.arange(2000), 2000 + np.arange(2000) // 2)
    chance = {
        "rate": lambda: 0.1 + 0.07 * np.sign(effect[level]),
        "one level": lambda: np.where(level == 7, 0.7, 0.05),
        "count": lambda: np.where(level < 2000, 0.1, 0.05),
        "cross": lambda: np.where((effect[level] > 0) == partner, 0.2, 0.02),
        "residual": lambda: np.where(np.abs(deviation) > 1.5, 0.4, 0.03),
    }[way]()
    number = np.exp(effect[level % 200] + 0.1 * deviation)
    assert _helps(level, rng.random(4000) < chance, partner, number)


def test_phone_and_card_numbers_are_left_out_unless_their_kind_is_stated():
    long = np.random.default_rng(0).integers(2 * 10**9, 10**10, ROWS)
    table = _table(np.arange(ROWS) % 3).with_columns(
        HomePhone=long, cc_num=long[np.arange(ROWS) % 200], savings_account=long, phone=long % 2
    )
    assert list(_train(table).features) == ["x", "who", "savings_account", "phone"]
    assert "cc_num" in _train(table, types={"cc_num": "number"}).features


def test_a_new_value_among_many_rare_ones_is_no_warning(hashed):
    rows = _telling_table().head(200)
    [name] = [each.column.name for each in hashed._model.schema.inputs if each.rare]
    rows = rows.with_columns(
        pl.when(pl.int_range(200) < 5).then(pl.lit("new")).otherwise(name).alias(name)
    )
    with warnings.catch_warnings(action="error"):
        assert np.isfinite(hashed.predict_proba(rows)).all()


@pytest.mark.parametrize(
    "form", ["Ann <a{}@example.org>", "+31 6 5550 {}", "(212) 555-{}", "NL02ABNA012345{}"]
)
def test_common_values_that_name_people_are_left_out_or_hashed(form, tmp_path):
    who = np.arange(ROWS) % 12
    names = [form.format(7301 + k) for k in who]
    assert _train(_table(who).with_columns(who=pl.Series(names))).features == ["x"]
    table = _table(who, 2.0 * (who % 2)).with_columns(who=pl.Series(names))
    model = _train(table)
    model.save(tmp_path / "model")
    model.report.save(tmp_path / "page.html")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        written = archive.read("model.json") + (tmp_path / "page.html").read_bytes()
    assert not any(name.lower()[5:-1].encode() in written.lower() for name in set(names))
    in_clear = _train(table, allow="rare-levels")
    np.testing.assert_array_equal(model.predict_proba(table), in_clear.predict_proba(table))


@pytest.mark.parametrize("form", ["{}0 - 99999", "2024-01-05 {}", "SKU-{}-100-200", "v1.2@{}"])
def test_other_codes_stay_in_clear(form):
    who = np.arange(ROWS) % 12
    names = pl.Series([form.format(7301 + k) for k in who])
    model = _train(_table(who).with_columns(who=names), types={"who": "category"})
    assert "hashes" not in _notes(model)


def test_phones_and_cards_are_known_by_their_digits_and_amounts_and_times_are_not():
    draw, again = np.random.default_rng(0), np.arange(ROWS) % 500
    personal = {
        "payee": draw.integers(31_610_000_000, 31_660_000_000, ROWS),
        "caller": draw.integers(2_010_000_000, 9_890_000_000, 500)[again],
        "funding": draw.integers(4 * 10**15, 56 * 10**14, 500)[again],
    }
    others = {
        "assets": draw.lognormal(25, 1.5, 500).round()[again],
        "limit": draw.integers(1000, 9999, 500)[again] * 10**6,
        "seen_ms": draw.integers(17 * 10**11, 171 * 10**10, 500)[again],
        "seen_s": draw.integers(17 * 10**8, 171 * 10**7, 500)[again],
    }
    table = _table(np.arange(ROWS) % 3).with_columns(**personal, **others)
    assert list(_train(table).features) == ["x", "who", *others]


def _remarks(count, name, folder):
    """Return a table of so many remarks, and the scores of a model that keeps them in clear."""
    who = np.random.default_rng(1).integers(count, size=ROWS)
    table = _table(who, 2.0 * (who % 3 == 0))
    table = table.with_columns(pl.format("spoke to{} about the bill", "who")).rename({"who": name})
    in_clear = _train(table)
    assert _secrets(in_clear, folder)
    return table, in_clear.predict_proba(table)


@pytest.fixture(scope="module")
def many_remarks(tmp_path_factory):
    return _remarks(30, "who", tmp_path_factory.mktemp("clear"))


@pytest.fixture(scope="module")
def few_remarks(tmp_path_factory):
    return _remarks(8, "description", tmp_path_factory.mktemp("clear"))


@pytest.mark.parametrize("name", ["notes", "AgentComment", "call_note", "note_text"])
def test_remarks_that_repeat_name_no_one(name, many_remarks, tmp_path):
    table, in_clear = many_remarks
    model = _train(table := table.rename({"who": name}))
    assert not _secrets(model, tmp_path)
    np.testing.assert_allclose(model.predict_proba(table), in_clear, atol=0.02)


@pytest.mark.parametrize("contact", ["020 7946 0018", "+31 6 5550 7301", "07700900123", "a@b.org"])
def test_a_few_remarks_under_any_name_are_hidden_if_one_gives_a_contact(
    contact, few_remarks, tmp_path
):
    table, in_clear = few_remarks
    ending = f" 0 about the bill, ring back on {contact}"
    with_contact = table.with_columns(
        pl.col("description").str.replace(" 0 about the bill", ending)
    )
    model = _train(with_contact)
    assert not _secrets(model, tmp_path)
    np.testing.assert_allclose(model.predict_proba(with_contact), in_clear, atol=0.02)
