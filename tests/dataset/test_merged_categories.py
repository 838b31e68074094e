"""Training keeps apart the spellings of a category whose risks differ."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import fisher_exact

import rarecast
from rarecast._metrics.association import p_value_of_difference
from tests.export.engines import in_sqlite
from tests.seams import scorer_of
from tests.synthetic import codes, in_parts

pytestmark = [
    pytest.mark.filterwarnings("error::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples", "one_thread"),
]


def policies(risks, rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    index = rng.integers(0, len(risks), rows)
    return pl.DataFrame(
        {
            "plan": pl.Series(list(risks))[index],
            "age": rng.normal(size=rows),
            "lapsed": rng.random(rows) < np.array(list(risks.values()))[index],
        }
    )


def train(data, **options):
    return rarecast.train(data, "lapsed", learner="logistic", **options)


def risk(model, *plans):
    """Return the probabilities, on which a table, records and the service must agree."""
    records = [{"plan": plan, "age": 0.0} for plan in plans]
    found = model.predict_proba(records)[:, 1]
    assert model.predict_proba(pl.DataFrame(records))[:, 1] == pytest.approx(found)
    served = scorer_of(model).score(records, 0, None)
    assert [each.probability for each in served] == pytest.approx(found)
    return found


def exported(model, path, *plans):
    model.export(path / "model.sql", dialect="sqlite")
    rows = pl.DataFrame({"plan": plans, "age": 0.0})
    return list(in_sqlite((path / "model.sql").read_text(), rows)["probability"])


@pytest.mark.parametrize(
    ("high", "low"), [("Ms", "MS"), ("a  b", "a b"), ("4.0", "4"), ("Maße", "Masse")]
)
def test_spellings_of_different_risk_are_kept_apart(high, low, tmp_path):
    trained = train(policies({high: 0.2, low: 0.03, "basic": 0.05, "extra": 0.05, "other": 0.05}))
    assert f'"{high}"' in codes(trained)["codes-kept"].message
    trained.save(tmp_path / "model.rarecast")
    model = rarecast.load(tmp_path / "model.rarecast")
    plans = high, low, f" {high}", "BASIC"
    assert risk(model, *plans) == pytest.approx([0.2, 0.03, 0.2, 0.05], abs=0.04)
    assert exported(model, tmp_path, *plans) == pytest.approx(risk(model, *plans))


def test_padding_of_different_risk_is_kept_and_cannot_be_exported(tmp_path):
    model = train(policies({"B7 ": 0.2, "B7": 0.03, "basic": 0.05, None: 0.05}))
    assert risk(model, "B7 ", "B7", " b7", None) == pytest.approx([0.2, 0.03, 0.03, 0.05], abs=0.04)
    with pytest.raises(ValueError, match="padding"):
        exported(model, tmp_path, "B7")


@pytest.mark.parametrize("form", ["categorical", "pandas", "parts", "CSV", "JSON Lines"])
def test_a_word_for_missing_beside_nulls_is_a_value_if_its_risk_differs(form, tmp_path):
    table = policies({"N/A": 0.03, None: 0.2, "gold": 0.05})
    if form == "categorical":
        data = table.cast({"plan": pl.Categorical})
    elif form == "pandas":
        data = table.to_pandas()
    elif form == "parts":
        data = in_parts(table, tmp_path / "parts", 3)
    elif form == "CSV":
        table.write_csv(data := tmp_path / "policies.csv")
    else:
        table.write_ndjson(data := tmp_path / "policies.jsonl")
    model, plans = train(data), (None, "N/A", "null")
    assert risk(model, *plans) == pytest.approx([0.2, 0.03, 0.2], abs=0.04)
    assert exported(model, tmp_path, *plans) == pytest.approx(risk(model, *plans))


def test_spellings_that_the_user_called_missing_are_not_questioned():
    table = rarecast.scan_table(policies({"n.d.": 0.2, None: 0.03, "gold": 0.05}), missing="n.d.")
    assert len(set(risk(train(table), "n.d.", None))) == 1


def test_the_segments_are_those_of_the_model():
    table = policies({"ab": 0.2, "AB": 0.02, "cd": 0.05, "CD": 0.05})
    assert len(train(table, by="plan").report.to_dict()["segments"]) == 3


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_found_in_pure_noise(seed):
    plans = [each for n in range(40) for each in (f"p{n}", f"P{n}", f" p{n}")]
    table = policies(dict.fromkeys([*plans, "NA", "", None], 0.02), rows=6000, seed=seed)
    assert "codes-kept" not in codes(train(table))


def test_the_test_rows_have_no_say():
    table = policies({"gold": 0.05, "GOLD": 0.05, "basic": 0.05}).with_row_index("day")
    is_late_capitals = (pl.col("day") >= 2400) & (pl.col("plan") == "GOLD")
    table = table.with_columns(lapsed=pl.col("lapsed") | is_late_capitals)
    model = train(table, time="day", test_size=0.3, refit=False)
    assert not any(column.exact for column in model._model.columns)


def test_one_customers_spelling_is_no_evidence():
    customer = np.arange(4000) // 40
    table = policies({"gold": 0.05, "basic": 0.05}, rows=4000).with_columns(customer=customer)
    own = pl.col("customer") == 7
    table = table.with_columns(
        plan=pl.when(own).then(pl.lit("GOLD")).otherwise("plan"), lapsed=own | pl.col("lapsed")
    )
    assert "codes-kept" in codes(train(table.drop("customer")))
    assert "codes-kept" not in codes(train(table, groups="customer"))


def test_a_code_is_recognised_with_or_without_its_zeros(tmp_path):
    padded = policies({"0042": 0.2, "0310": 0.03, "5000": 0.05})
    model = train(padded)
    assert risk(model, 42, 310).tolist() == risk(model, "0042", "0310").tolist()
    assert exported(model, tmp_path, "42", "310") == pytest.approx(risk(model, 42, 310))
    model = train(padded.cast({"plan": pl.Int64}), types={"plan": "category"})
    assert risk(model, "0042", "0310").tolist() == risk(model, 42, 310).tolist()


@pytest.mark.filterwarnings("ignore:.*names-ambiguous")
def test_a_number_is_refused_where_zeros_tell_codes_apart():
    model, record = train(policies({"01": 0.2, "1": 0.03, "2": 0.05})), {"plan": 1, "age": 0.0}
    assert risk(model, "01", "1") == pytest.approx([0.2, 0.03], abs=0.04)
    with pytest.raises(rarecast.DataError, match="zeros") as refused:
        model.predict_proba(record)
    assert refused.value.code == "names-ambiguous"
    with pytest.raises(rarecast.DataError, match="zeros"):
        scorer_of(model).score([record], 0, None)
    allowed = model.predict_proba(record, allow="names-ambiguous")
    assert allowed[:, 1] == pytest.approx(risk(model, "1"))


@pytest.mark.parametrize("events", [2, 5])
def test_a_few_events_in_a_few_rows_are_judged_exactly(events):
    side, event = np.arange(5000) < 20, np.isin(np.arange(5000), [*range(events), *range(50, 75)])
    exact = fisher_exact([[events, 20 - events], [25, 4955]], alternative="greater").pvalue
    assert p_value_of_difference(side, event, None) == pytest.approx(2 * exact, rel=1e-4)
