"""Entities, groups, segments and queues agree on when two names are the same."""

from itertools import product

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast._core.column import Column
from rarecast._core.names.naming import Naming
from tests.seams import scorer_of
from tests.synthetic import codes

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread")

BASE_62 = [f"7k{n}{letter}" for n in range(20) for letter in "qQ"]
RANDOM = ["x9Kq2mZ7", "bT4rW0pL", "Qe7sD1vN", "m3Hc8yA5", "zP6uJ2kf", "a1Gd5oR9"]


def visits(names, rows=2400):
    """Return synthetic rows whose risk rises with the spend over the client's usual one."""
    rng = np.random.default_rng(5)
    who, surprise = rng.integers(0, len(names), rows), rng.normal(size=rows)
    return pl.DataFrame(
        {
            "hour": np.arange(rows),
            "client": pl.Series(names)[who],
            "spend": rng.normal(0, 4, len(names))[who] + surprise,
            "bad": 3 * surprise + rng.logistic(size=rows) > 4,
        }
    )


def train(table, **options):
    return rarecast.train(table, "bad", learner="logistic", **options)


def with_entities(table, **options):
    return train(table, time="hour", entities="client", ignore="client", **options)


@pytest.mark.parametrize(
    ("names", "outcome"),
    [
        (["North", "NORTH", "north", "South"], "one"),
        ([f"{c}{n:04}" for c in "Cc" for n in range(30)], "one"),
        (["McCoy", "MCCOY", "Mccoy", "iOS", "IOS", "ios", "eBay", "EBAY"], "one"),
        ([f"{c}{n}" for c in ("userID", "userid", "eID", "EID") for n in range(30)], "one"),
        ([f"{c}{n}@x.org" for c in ("joB", "Job", "job") for n in range(30)], "one"),
        ([f(f"{n * 7919:x}-a1b") for f in (str.lower, str.upper) for n in range(99)], "one"),
        (BASE_62, "cased"),
        (list(map("".join, product("abcdABCD12", repeat=2))), "cased"),
        (RANDOM, "cased"),
        ([*RANDOM, RANDOM[0].lower()], "doubt"),
        (["xY3", "Xy3", "other"], "doubt"),
        ([f"B{n}{c}" for c in "aA" for n in range(30)], "doubt"),
        (["001", "002", "300", "45"], "one"),
        (["01", "001", "1", "2"], "distinct"),
        (["001", "002", "003", "2", "3"], "doubt"),
    ],
)
def test_what_a_columns_names_show(names, outcome):
    naming = Naming.of(Column("id", "category"), pl.Series(names))
    found = {"cased": naming.column.cased, "distinct": naming.column.zeros == "distinct"}
    found["doubt"] = bool(naming.doubtful)
    assert ([name for name, holds in found.items() if holds] or ["one"]) == [outcome]


@pytest.mark.parametrize(
    ("names", "respelt"),
    [
        (BASE_62, pl.col("client") + " "),
        ([f"shop no {n}" for n in range(40)], pl.col("client").str.replace("p ", "P\xa0 ")),
        ([f"{5 * n:04}" for n in range(40)], pl.col("client").cast(pl.Int64)),
        (list(range(40)), pl.col("client").cast(pl.String).str.zfill(6)),
    ],
)
def test_history_finds_each_entitys_own_past(names, respelt, tmp_path):
    table, plain = visits(names), visits([f"c{n}" for n in range(40)])
    with_entities(table[:-50]).save(tmp_path / "model.rarecast")
    model = rarecast.load(tmp_path / "model.rarecast")
    assert model._model.history.features
    expected = with_entities(plain[:-50]).predict_proba(plain[-50:], history=plain[:-50])[:, 1]
    rows = table[-50:].with_columns(respelt)
    assert model.predict_proba(rows, history=table[:-50])[:, 1] == pytest.approx(expected)
    service = scorer_of(model, table[:-50])
    assert service.score(rows[:1].to_dicts(), 0, None)[0].probability == pytest.approx(expected[0])


def test_entities_in_doubt_are_refused_and_groups_are_not():
    table = visits(["xY3", "Xy3", *(f"c{n}" for n in range(40))], rows=900)
    with pytest.raises(rarecast.DataError, match=r'"client".*letter case') as refused:
        with_entities(table)
    assert refused.value.code == "names-ambiguous"
    allowed = with_entities(table, allow="names-ambiguous")
    assert codes(allowed)["names-ambiguous"].level == "info"
    assert "names-ambiguous" not in codes(train(table, groups="client", ignore="hour"))


@pytest.mark.filterwarnings("ignore:.*-drift")
@pytest.mark.parametrize("is_retuned", [False, True])
@pytest.mark.parametrize(
    ("names", "places"), [(BASE_62, 40), ([f"{c}{n}" for n in range(20) for c in "Kk"], 20)]
)
def test_a_queue_has_one_rank_for_each_entity(names, places, is_retuned):
    table, rule = visits(names, rows=600), "top=1,one_per=client"
    model = train(table, ignore=["client", "hour"], threshold="f1" if is_retuned else rule)
    model = model.retune(threshold=rule) if is_retuned else model
    # A model that training taught needs no more rows to tell two names apart.
    rows = table if is_retuned else table.filter(pl.col("client").is_in(names[:2]))
    expected = places if is_retuned else places // 20
    assert model.predict_table(rows)["rank"].count() == expected
    served = scorer_of(model).score(rows.to_dicts(), 0, None)
    assert sum(each.rank is not None for each in served) == expected


def test_groups_and_segments_of_predictions_ignore_spelling():
    rng = np.random.default_rng(1)
    score, number = rng.random(600), rng.integers(0, 30, 600)
    event, tidy = rng.random(600) < score, [f"Area {n}" for n in number]
    untidy = [f" AREA  {n}" if row % 5 == 0 else tidy[row] for row, n in enumerate(number)]
    for role in ("groups", "by"):
        found, expected = (rarecast.evaluate(event, score, **{role: v}) for v in (untidy, tidy))
        assert found.to_dict() == expected.to_dict()


@pytest.mark.parametrize(
    ("method", "keyword"),
    [
        ("evaluate", "by"),
        ("evaluate", "target"),
        ("monitor", "time"),
        ("monitor", "target"),
        ("retune", "target"),
    ],
)
def test_a_list_is_not_the_name_of_a_column(method, keyword):
    table = visits(["a", "b"], rows=300)
    with pytest.raises(ValueError, match=f"{keyword} takes the name of a column"):
        getattr(train(table), method)(table, **{keyword: ["client", "hour"]})
