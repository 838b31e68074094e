import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

import rarecast
from rarecast._core.hashing import draw, hash_rows, hash_texts
from tests.synthetic import claims


def test_text_hashes_are_the_published_ones_of_fnv_1a():
    hashes = hash_texts(pl.Series(["", "a", "foobar"])).view(np.uint64).tolist()
    assert hashes == [0xCBF29CE484222325, 0xAF63DC4C8601EC8C, 0x85944171F73967E8]


@given(st.lists(st.text(), max_size=8))
def test_a_text_has_one_hash_whatever_its_neighbours(texts):
    alone = [hash_texts(pl.Series([text]))[0] for text in texts]
    assert hash_texts(pl.Series(texts, dtype=pl.String)).tolist() == alone


def test_the_draws_and_row_hashes_that_models_depend_on_never_change():
    assert draw(0, "split", np.array([0, 7])).tolist() == [
        0.25838489132509534,
        0.026234440366076472,
    ]
    assert hash_rows(np.array([[1.5, np.nan]])).tolist() == [5234086388598815448]


def test_rows_that_are_equal_at_single_precision_share_a_hash():
    same = np.array([[0.0, np.nan, 0.1], [-0.0, -np.nan, np.float32(0.1)]])
    others = np.array([[np.nan, 0.0, 0.1], [0.0, np.nan, 0.2], [0.0, 0.0, 0.1]])
    assert len(set(hash_rows(same))) == 1
    assert len(set(hash_rows(np.vstack([same, others])))) == 4


def test_training_needs_neither_polars_hash_nor_package_metadata(monkeypatch):
    def refuse(*arguments, **keywords):
        raise AssertionError("this may change or be absent")

    table = claims(2000)[0].with_columns(shop=pl.int_range(2000) // 4)
    expected = rarecast.train(table, "y", learner="logistic", groups="shop")
    monkeypatch.setattr(pl.Series, "hash", refuse)
    monkeypatch.setattr("importlib.metadata.distribution", refuse)
    model = rarecast.train(table, "y", learner="logistic", groups="shop")
    assert model.report.to_dict() == expected.report.to_dict()
    assert f"polars {pl.__version__}" in model.report.to_dict()["origin"]["versions"]
