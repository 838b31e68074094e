"""A word that tells, among words that do not."""

import numpy as np
import polars as pl
import pytest

import rarecast


def notes(seed, rows):
    random = np.random.default_rng(seed)
    words = [a + b for a in "bcdfghjklm" for b in ("ane", "ole", "ump", "ist", "art", "eed", "ink")]
    races = random.random(rows) < 0.1
    filler = random.choice(words, (rows, 8))
    note = [" ".join(some) + " racing" * int(r) for some, r in zip(filler, races, strict=True)]
    return pl.DataFrame({"note": note, "y": random.random(rows) < np.where(races, 0.24, 0.06)})


def test_the_noise_of_the_other_words_does_not_drown_it():
    model, new = rarecast.train(notes(0, 12_000), "y", learner="logistic"), notes(1, 4000)
    races = new["note"].str.contains("racing").to_numpy()
    assert model.predict_proba(new)[races, 1].mean() == pytest.approx(0.24, rel=0.15)
