"""Mistakes and surprises of a first table: each gets the right result, or advice that fits."""

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError
from tests.synthetic import claims, codes

pytestmark = [
    pytest.mark.usefixtures("few_resamples", "one_thread"),
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
]
TABLE = claims(2000, intercept=-2.5)[0]
ROW = np.arange(2000)


def train(table, learner="logistic", **options):
    return rarecast.train(table, "y", learner=learner, **options)


def mixed(numbers, words):
    """Return a column of numbers, in which every 40th cell is one of the words."""
    cells = [words[n // 40 % len(words)] if n % 40 == 0 else str(numbers[n]) for n in ROW]
    return pl.DataFrame({"x": cells})


@pytest.mark.parametrize(
    ("numbers", "words"),
    [
        (ROW % 300 + 100, ["E880", "E885", "V27", "V45", "V58"]),
        (ROW % 300 / 4 + 250, [f"V58.{n}" for n in range(24)]),
        (ROW % 300 + 99200, ["0001F", "0042T", "1036F", "3008F"]),
    ],
)
def test_codes_with_a_letter_among_numbers_are_categories(numbers, words):
    [column], [note] = rarecast.scan_table(mixed(numbers, words)).infer(["x"])
    assert (column.kind, note.code, note.level) == ("category", "codes-kept", "info")
    table = rarecast.scan_table(mixed(numbers, words), missing=words, types={"x": "number"})
    assert table.infer(["x"])[0][0].kind == "number"


@pytest.mark.parametrize("words", [["V58"], [f"R{n}.50" for n in range(100, 150)]])
def test_a_lone_code_or_amounts_with_a_letter_are_refused_in_every_column(words):
    table = mixed(ROW / 4, words).with_columns(z="x")
    with pytest.raises(DataError, match=r"(?s)codes, pass --types x=category.*z=category"):
        rarecast.read_table(table)


def test_an_identifier_that_recurs_is_not_learnt_in_silence():
    visits = np.random.default_rng(0).integers(500, size=TABLE.height)
    table = TABLE.with_columns(member_no=ROW * 7 % 400, branch_id=ROW % 12, visits=visits)
    message = codes(train(table))["identifier-column"].message
    assert '"member_no".' in message
    assert "visits" not in message
    for options in ({"groups": "member_no"}, {"types": {"member_no": "number"}}):
        assert "identifier-column" not in codes(train(table, **options))


@pytest.mark.parametrize("learner", ["additive", "lightgbm"])
def test_effects_join_to_the_table(learner, tmp_path):
    spellings = np.array(["Île-de-France", "NORD", "NORD", "Nord", "Groß  Gerau", None])
    table = TABLE.with_columns(region=pl.Series(spellings[ROW % 6].tolist()))
    train(table, learner, n_bags=1).save(tmp_path / "model")
    values = rarecast.load(tmp_path / "model").effects("region")["value"]
    assert set(values) == set(spellings) - {"Nord"}


@pytest.mark.parametrize("form", [pl.DataFrame, pl.DataFrame.to_dicts])
def test_another_input_is_not_offered_for_an_absent_one(form):
    table = TABLE.rename({"a": "balance_1", "b": "balance_2", "noise": "balance_3"})
    model, rows = train(table), table[:3]
    for changed, message in [
        (rows.drop("balance_1"), r'no column "balance_1"\. Its columns'),
        (rows.drop("balance_1", "region"), r'no columns "balance_1", "region"\.$'),
        (rows.rename({"balance_1": "balanse_1"}), r'Did you mean "balanse_1"\?'),
    ]:
        with pytest.raises(DataError, match=message):
            model.predict(form(changed))


@pytest.mark.parametrize(
    ("target", "advice"),
    [
        (np.random.default_rng(1).geometric(0.6, 2000) - 1, r"others\. If this is a count"),
        ((ROW % 20 == 0) * (1 + (ROW % 1000 == 0)), "stray labels.*If this is a count"),
        ((ROW % 10 == 0) * ROW * 1.25, r"others\. These are numbers"),
        (ROW % 4 + 1, "real classes"),
    ],
)
def test_a_target_of_numbers_gets_advice_for_numbers(target, advice):
    with pytest.raises(DataError, match=advice):
        train(TABLE.with_columns(y=target))
    with pytest.raises(DataError, match=advice.removeprefix(r"others\. ")):
        rarecast.evaluate(target, np.full(2000, 0.1))
