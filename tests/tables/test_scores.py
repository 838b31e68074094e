"""A model gives the same scores whatever form its rows come in."""

import numpy as np
import polars as pl
import pytest

import rarecast
from tests.seams import main


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
def test_the_same_values_give_the_same_scores(tmp_path):
    random = np.random.default_rng(0)
    size = random.normal(size=600).round(3) * 2
    frame = pl.DataFrame(
        {
            "^size.*$": size,
            "*": random.choice(["Köln", "Nice", "007"], 600),
            "day": np.datetime64("2024-01-01") + random.integers(0, 365, 600),
            "event": size + random.normal(size=600) > 3,
        }
    )
    frame.write_csv(tmp_path / "plain.csv")
    german = frame.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y")
    (tmp_path / "german.csv").write_text(german, encoding="utf-16")
    frame.write_parquet(tmp_path / "t.parquet")
    frame.write_ndjson(tmp_path / "t.jsonl")
    forms = [*sorted(tmp_path.iterdir()), frame.to_pandas(), frame.to_arrow(), frame.to_dicts()]

    model = rarecast.train(frame, "event", learner="logistic", n_jobs=1)
    expected = model.predict_proba(frame)
    assert np.ptp(expected[:, 1]) > 0.5
    for data in forms:
        np.testing.assert_array_equal(model.predict_proba(data), expected)
    np.testing.assert_allclose(model.predict_proba(frame.row(0, named=True)), expected[:1])

    from_text = rarecast.train(tmp_path / "german.csv", "event", learner="logistic", n_jobs=1)
    np.testing.assert_array_equal(from_text.predict_proba(tmp_path / "plain.csv"), expected)
    model.predict_file(frame, tmp_path / "out.csv", keep=["*"], reasons=1)
    assert (tmp_path / "out.csv").read_bytes().startswith(b"*,probability,")


@pytest.mark.filterwarnings("error::rarecast.DataWarning")
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_scores_with_reasons_can_be_read_back(tmp_path, suffix):
    random = np.random.default_rng(0)
    size, day = random.normal(size=2000).round(4), random.integers(0, 365, 2000)
    shop = random.choice(["web", "store"], 2000)
    risk = 2 * size + day / 200 + (shop == "web") + random.logistic(size=2000)
    frame = pl.DataFrame(
        {"size": size, "day": np.datetime64("2024-01-01") + day, "shop": shop, "event": risk > 5}
    )
    model, path = rarecast.train(frame, "event", learner="logistic"), tmp_path / f"out.{suffix}"
    model.predict_file(frame, path, keep="event", reasons=2)
    read = rarecast.read_table(path)
    assert set(read["reason_1"]) == {"size", "day", "shop"}
    shops = read.filter(reason_1="shop")["reason_1_value"]
    assert set(shops) <= {"web", "store"}
    assert main(["inspect", str(path), "--strict"]) == 0
    assert main(["evaluate", str(path), "--target", "event", "--probability", "probability"]) == 0


def test_only_mixed_reason_values_are_read_as_categories():
    numbers = [f"{n}.5" for n in range(100)]
    read = rarecast.read_table({"reason_1": ["size"] * 100, "reason_1_value": numbers})
    assert read["reason_1_value"].dtype == pl.Float64
    with pytest.raises(rarecast.DataError, match="among numbers"):
        rarecast.read_table({"reason_1_value": [*numbers, "web"]})
