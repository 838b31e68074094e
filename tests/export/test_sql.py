"""What is particular to SQL: quoting, column types, the result's shape, dialects and limits."""

import json
import re
from datetime import UTC, datetime

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlglot
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlglot import exp

import rarecast
from rarecast._core.column import Column
from rarecast._core.text import text_key
from rarecast._export.sql import limits
from rarecast._export.sql.dialects import DIALECTS
from rarecast._features.inputs import Input, Schema
from rarecast._model.additive import AdditiveTerms, Curve, Levels
from rarecast._model.ensemble import BagModel
from rarecast._model.trees.component import Trees
from tests.export import engines, models
from tests.synthetic import claims

pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")

NAME, TABLE = "a\"b'; -- c`d\\ %s /* x", 'my "table"; DROP TABLE t; --'
LEVELS = ["o'brien; drop table t; --", 'say "hi"', "back\\", "\\'", "/* $$ ? :x %s {y}", "`a`", "x"]


@pytest.mark.parametrize("more", [0, 50], ids=["case", "join"])
def test_quotes_and_semicolons_stay_text(database, more):
    model = models.of_levels([*LEVELS, *models.SHOPS[:more]], NAME)
    rows = pl.DataFrame({NAME: [*LEVELS, "o", None]})
    assert len(set(model.predict_proba(rows)[:, 1])) == len(LEVELS) + 1
    database.check(model, rows, TABLE)


@settings(max_examples=12)
@given(
    name=st.text("a'\"`\\;-/*$?:%{}[] \n\té", min_size=1, max_size=8).map("n{}n".format),
    texts=st.lists(st.text("a'\"`\\;-/*$?:%{}[]é", max_size=6).map("v{}".format), min_size=1),
)
def test_any_name_and_value_stays_text(database, name, texts):
    model = models.of_levels(dict.fromkeys(map(text_key, texts)), name)
    database.check(model, pl.DataFrame({name: [*texts, "other"]}))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_parses_as_one_select_with_the_text_intact(dialect, tmp_path):
    def parsed(model):
        model.export(tmp_path / "q.sql", dialect=dialect, table=f"my schema.{TABLE}")
        (query,) = sqlglot.parse((tmp_path / "q.sql").read_text(), dialect=dialect)
        assert isinstance(query, exp.Select)
        assert query.named_selects[-2:] == ["probability", "flagged"]
        assert ("my schema", TABLE) in {(t.db, t.name) for t in query.find_all(exp.Table)}
        return query

    query = parsed(models.of_levels([*LEVELS, *models.SHOPS], NAME))
    assert set(LEVELS) <= {literal.this for literal in query.find_all(exp.Literal)}
    assert NAME in {column.name for column in query.find_all(exp.Column)}
    columns = {each.name for each in parsed(models.random_model(bags=1)).find_all(exp.Column)}
    assert {column.name for column in models.SCHEMA.columns} <= columns


def test_the_result_is_the_table_and_two_more_columns(database):
    rows = models.rows(30).with_columns(id=pl.int_range(30), key=pl.lit("k"), value=1.5)
    rows = pl.concat([rows, rows])  # a repeated row stays repeated
    found = database.scores(models.random_model(bags=1), rows)
    assert found.columns == [*rows.columns, "probability", "flagged"]
    assert found.select("id", "amount", "city").equals(rows.select("id", "amount", "city"))


def test_duckdb_is_the_default_and_keeps_the_order_through_joins(tmp_path):
    model, rows = (
        models.of_levels(models.SHOPS),
        pl.DataFrame({"x": ["new", "shop 9", "shop 1"] * 9}),
    )
    model.export(tmp_path / "q.sql", table="other.t")
    with duckdb.connect() as database:
        database.execute("CREATE SCHEMA other; CREATE TABLE other.t AS FROM rows")
        database.execute(f"CREATE VIEW scored AS {(tmp_path / 'q.sql').read_text()}")
        assert [x for (x,) in database.sql("SELECT x FROM scored").fetchall()] == [*rows["x"]]


def test_a_missing_column_is_an_error_and_not_a_text(database):
    with pytest.raises(Exception, match="city"):
        database.scores(models.of_levels(["a"], "city"), pl.DataFrame({"x": ["a"]}))


def test_every_double_is_read_back_exactly(database):
    rng = np.random.default_rng(0)
    splits = rng.normal(size=150) * 10.0 ** rng.integers(-30, 30, 150)
    # SQLite reads the shortest digits of these as a neighbouring double.
    splits[:2] = 0.002190151862192424, -3.357760671031827e-12
    model = models.of_numbers(Trees(models.forest([[0]] * 150, 0, splits)))
    database.check(model, pl.DataFrame({"x": [*splits, *np.nextafter(splits, np.inf)]}))


def test_columns_of_other_types(database):
    kinds = {"truth": "number", "whole": "number", "code": "category", "zoned": "date"}
    schema = Schema(
        tuple(
            Input(Column(name, kind), ("1", "2") * (kind == "category"), had_missing=True)
            for name, kind in kinds.items()
        )
    )
    lines = [(0, 0, 1), (1, 0, 2.0**63), (3, 19_723, 19_724)]
    terms = [Curve(j, np.array([a, b], float), np.array([0, 1.0]), -1) for j, a, b in lines]
    terms.append(Levels(2, np.array([0.1, 0.2]), -1.0))
    model = models.model_of(schema, [BagModel(0.0, (AdditiveTerms(tuple(terms)),))])
    columns = {
        "truth": [True, False, None],
        "whole": [2**62 + 1, 7, None],
        "code": [1.0, 2.0, None],
        "zoned": [
            datetime(2024, 1, 1, 9, 0, 0, 999_900, UTC),
            datetime(2024, 1, 1, tzinfo=UTC),
            None,
        ],
    }
    database.check(model, pl.DataFrame(columns))


def test_sqlite_reads_the_text_of_an_imported_csv(tmp_path):
    rows = pl.DataFrame(
        {
            "amount": ["", "1.5", "n/a", "-2e1"],
            "ordered": [
                "2024-03-01T23:30:00.25-02:00",
                "2024-03-01 10:15",
                "",
                "2024-03-01T01:02:03Z",
            ],
            "at": ["06:41", "23:59:59.5", "", "00:00:00"],
        }
    )
    rows = models.rows(4).with_columns(rows)
    engines.Engine("sqlite", tmp_path).check(models.random_model(), rows)


def test_sqlite_reads_offsets_and_gives_no_score_where_the_library_cannot_read(tmp_path):
    zones = ["", "Z", "z", " UTC", "+00", "+0000", "+02", "-0330", " +0545", "-03:30", "+2", "CET"]
    clocks = [" 03:05", "T03:05:07", " 03:05:07.25"]
    dates = [f"2024-03-01{clock}{zone}" for clock in clocks for zone in zones]
    dates += ["2024-03-01", "2024-02-30", "2024-03-01 24:00", "2460370", "03:05", "now"]
    times = [clock[1:] + zone for clock in clocks for zone in zones] + ["24:00", "12", "now"]
    for kind, texts, ends in (("date", dates, [19_782.0, 19_785]), ("time", times, [0.0, 24])):
        terms = AdditiveTerms((Curve(0, np.array(ends), np.array([0, 1.0]), -1),))
        schema = Schema((Input(Column("x", kind), had_missing=True),))
        model = models.model_of(schema, [BagModel(0.0, (terms,))])
        engines.Engine("sqlite", tmp_path).check(model, pl.DataFrame({"x": [*texts, "", "N/A"]}))


def test_sqlite_reads_true_and_false_as_numbers(tmp_path):
    line = Curve(0, np.array([0, 1.0]), np.array([0, 1.0]), -1)
    rows = pl.DataFrame({"x": ["true", "false", "True", " FALSE ", "1", "yes", None]})
    engines.Engine("sqlite", tmp_path).check(models.of_numbers(AdditiveTerms((line,))), rows)


def test_sqlite_gives_no_score_for_text_that_is_no_number(tmp_path):
    model = models.of_numbers(AdditiveTerms((Curve(0, np.zeros(1), np.zeros(1), -1),)))
    rows = pl.DataFrame({"x": ["310", "3l0", "1,234.5", " n/a ", "-", None]})
    found = engines.Engine("sqlite", tmp_path).scores(model, rows)
    assert found["flagged"].to_list() == [True, None, None, True, True, True]
    assert found["probability"].is_null().equals(found["flagged"].is_null())


@pytest.mark.parametrize("database", ["duckdb", "postgres"], indirect=True)
def test_a_decimal_category_loses_its_trailing_zeros_and_a_text_does_not(database):
    model = models.of_levels(["", "0", "0.5", "1", "100", "2.5", "2.50", "-7.07", "1e-05"])
    for dtype, texts in (
        (pl.Decimal(9, 2), ["1.00", "100.00", "2.50", "-7.07", "0.00", None]),
        (pl.Decimal(6, 6), ["0", "0.5", "0.00001"]),
        (pl.Decimal(9, 0), ["100"]),
        (pl.String, ["2.50", "2.5"]),
    ):
        rows = pl.DataFrame({"x": texts}).cast(dtype)
        assert model.predict_proba(rows)[:, 1].min() > 0.1  # none is unseen
        database.check(model, rows)


def test_a_row_without_a_valid_cost_has_no_flag(database):
    model = models.of_numbers().retune(threshold="cost_fp=1,cost_fn=x")
    found = database.scores(model, pl.DataFrame({"x": [3.0, 0.0, None, -1.0, np.inf]}))
    assert found["flagged"].to_list() == [True, False, None, False, None]


def _balanced(leaves):
    return [parent for level in range(leaves.bit_length() - 1) for parent in range(2**level)]


def test_the_deepest_trees_allowed_fit_the_parser_of_sqlite(tmp_path):
    # The last summand is nested deepest.
    chains = [[0] * (limits.MAX_LEAVES - 1), range(limits.MAX_LEAVES - 1)]
    parents = [*[[0]] * 509, *chains, _balanced(limits.MAX_LEAVES)]
    thresholds = np.random.default_rng(0).normal(size=sum(map(len, parents)))
    trees = Trees(models.forest(parents, 0, thresholds, missing_stays=True))
    rows = pl.DataFrame({"x": np.linspace(-2, 2, 20)})
    engines.Engine("sqlite", tmp_path).check(models.of_numbers(trees), rows)


def _of_categories(count):
    inputs = tuple(Input(Column(f"c{j}", "category"), models.SHOPS) for j in range(count))
    terms = tuple(Levels(j, np.zeros(2), 0.0) for j in range(count))
    return models.model_of(Schema(inputs), [BagModel(0.0, (AdditiveTerms(terms),))])


def _of_columns(count):
    terms = tuple(Curve(j, np.zeros(1), np.zeros(1), 0.0) for j in range(count))
    return models.of_numbers(AdditiveTerms(terms), names=[f"x{j}" for j in range(count)])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: models.of_numbers(Trees(models.forest([[0] * 100] * 100, 0, 0.0))),
            r"10,00\d branches.* 10,000.*ONNX.*num_leaves",
        ),
        (
            lambda: models.of_numbers(AdditiveTerms((Levels(0, np.zeros(130_000), 0.0),))),
            "lookup tables.*most levels in ignore",
        ),
        (lambda: models.of_numbers(Trees(models.forest([[0] * 256], 0, 0.0))), "257 leaves"),
        (lambda: _of_columns(1600), "intermediate columns.*more columns in ignore"),
        (lambda: _of_categories(61), "61 joins"),
    ],
    ids=["branches", "cells", "leaves", "columns", "joins"],
)
def test_a_model_that_is_too_large_is_refused(build, message, tmp_path):
    with pytest.raises(ValueError, match=f"too large for SQL.*{message}"):
        build().export(tmp_path / "q.sql")
    assert not [*tmp_path.iterdir()]


def test_the_advised_options_train_a_model_that_fits(tmp_path, few_resamples):
    with pytest.raises(ValueError, match="too large") as refusal:
        models.of_numbers(Trees(models.forest([[0] * 300], 0, 0.0))).export(tmp_path / "q.sql")
    advice = re.search(r'learner="(\w+)", n_bags=(\d) and learner_params=(.*})', str(refusal.value))
    options = {"learner": advice[1], "n_bags": int(advice[2])}
    rows = claims(1500, intercept=-2.5)[0]
    model = rarecast.train(rows, "y", learner_params=json.loads(advice[3]), n_jobs=1, **options)
    engines.Engine("duckdb", tmp_path).check(
        model.retune(rows, threshold="f1", allow="seen-rows"), rows
    )


def exported(model, folder, dialect):
    model.export(folder / "q.sql", dialect=dialect)
    return (folder / "q.sql").read_text()


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_no_cell_is_cast_straight_to_a_double_where_a_boolean_cannot_be(dialect, tmp_path):
    query = sqlglot.parse_one(exported(models.random_model(), tmp_path, dialect), dialect=dialect)
    cells = [each for each in query.find_all(exp.Column) if each.name == "amount"]
    assert cells
    assert not any(isinstance(c.parent, exp.Cast) and c.parent.is_type("double") for c in cells)


def test_snowflake_keeps_the_offset_of_a_time_that_had_a_zone(tmp_path):
    def cast_of(zones):
        schema = Schema((Input(Column("at", "date", zones=zones), had_missing=True),))
        line = Curve(0, np.array([0.0, 1]), np.array([0.0, 1]), 0)
        model = models.model_of(schema, [BagModel(0.0, (AdditiveTerms((line,)),))])
        return exported(model, tmp_path, "snowflake").replace("_", "")

    assert '"at" AS TIMESTAMPTZ' in cast_of(("Europe/Oslo",))
    assert '"at" AS TIMESTAMPNTZ' in cast_of(())


@pytest.mark.parametrize("dialect", ["spark", "databricks"])
def test_nothing_looks_like_a_variable_where_those_are_substituted(dialect, tmp_path):
    for more in ((), models.SHOPS):
        assert "${" not in exported(models.of_levels(["a${b}${c}", *more]), tmp_path, dialect)
    with pytest.raises(rarecast.UsageError, match="for a variable"):
        exported(models.of_levels(["a"], "${env:HOME}"), tmp_path, dialect)


def test_a_query_too_long_for_bigquery_loses_its_indents_or_is_refused(tmp_path):
    def length(characters):
        levels = [f"{n} {'x' * characters}" for n in range(300)]
        return len(exported(models.of_levels(levels), tmp_path, "bigquery"))

    assert length(10) < 1_000_000
    with pytest.raises(rarecast.UsageError, match="too large for bigquery"):
        length(4000)
