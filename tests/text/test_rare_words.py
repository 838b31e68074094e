"""A text model keeps no person's label, and does not overrate the words of a short text."""

import numpy as np
import polars as pl
import pytest

import rarecast

pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")

WORDS = [f"{a}{b}" for a in "bdfglmnprst" for b in ("ad", "el", "im", "ok", "un", "ya")]


def _train(notes, event, **options):
    table = pl.DataFrame({"note": notes, "y": event, **options.pop("columns", {})})
    options |= {"learner": "logistic", "test_size": 0, "n_jobs": 1}
    return rarecast.train(table, "y", types={"note": "text"}, **options)


@pytest.mark.parametrize(("notes_each", "groups"), [(2, None), (6, "client")])
def test_a_persons_name_does_not_tell_their_label(notes_each, groups):
    rng = np.random.default_rng(0)
    names = np.array(["".join(rng.choice(list("cjkqvwxz"), 4)) + f"x{k}" for k in range(250)])
    names = names[np.unique([name[:4] for name in names], return_index=True)[1]]
    defaults = rng.random(len(names)) < 0.25
    client = np.arange(len(names)).repeat(notes_each)
    notes = [
        " ".join([*rng.choice(WORDS, 5), names[k], *["arrears"] * int(defaults[k])]) for k in client
    ]
    columns = {"client": client} if groups else {}
    model = _train(notes, defaults[client], groups=groups, columns=columns, allow="leakage")

    alone = {"note": [*names, "stranger", "arrears"]}
    scores = model.predict_proba(alone, allow="out-of-range", n_jobs=1)[:, 1]
    assert np.mean(scores[:-2] == scores[-2]) > 0.98  # a rare term may share a common one's bucket
    assert scores[-1] > 2 * scores[-2]


def test_a_word_alone_counts_for_about_what_it_did_in_training(tmp_path):
    rng = np.random.default_rng(1)
    warns = rng.random(1500) < 0.2
    notes = [" ".join([*rng.choice(WORDS, 40), *["smoke"] * int(each)]) for each in warns]
    _train(notes, rng.random(1500) < np.where(warns, 0.4, 0.03)).save(tmp_path / "m")
    assert 0.2 < rarecast.load(tmp_path / "m").predict_proba({"note": "smoke"})[0, 1] < 0.65
