"""Training says when it reads spellings of different risk as one category."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import fisher_exact

import rarecast
from rarecast._cli.main import main
from rarecast._dataset import profile
from rarecast._metrics.association import p_value_of_difference
from tests.synthetic import codes, in_parts

pytestmark = [
    pytest.mark.filterwarnings("error:.*categories-merged"),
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


def warning(data, **options):
    with pytest.warns(rarecast.DataWarning, match="categories-merged"):
        return codes(train(data, **options))["categories-merged"].message


def risk(model, *plans):
    return model.predict_proba([{"plan": plan, "age": 0.0} for plan in plans])[:, 1]


@pytest.mark.parametrize(
    ("high", "low"), [("Ms", "MS"), ("B7 ", "B7"), ("a  b", "a b"), ("4.0", "4"), ("Maße", "Masse")]
)
def test_spellings_of_different_risk_are_named_and_renaming_parts_them(high, low):
    table = policies({high: 0.2, low: 0.03, "basic": 0.05, "extra": 0.05, "other": 0.05})
    message = warning(table)
    assert message.startswith('In "plan"')
    assert message.index(f'"{high}"') < message.index(f'"{low}"')
    assert "rename one" in message
    model = train(table.with_columns(pl.col("plan").replace(high, f"{high}_2")))
    assert risk(model, f"{high}_2", low) == pytest.approx([0.2, 0.03], abs=0.04)


@pytest.mark.parametrize("form", ["Polars", "categorical", "pandas", "parts", "CSV", "JSON Lines"])
def test_a_word_for_missing_beside_nulls_is_named_and_can_be_kept(form, tmp_path):
    data = table = policies({"N/A": 0.03, None: 0.2, "gold": 0.05})
    if form == "categorical":
        data = table.cast({"plan": pl.Categorical})
    elif form == "pandas":
        data = table.to_pandas()
    elif form == "parts":
        data = in_parts(table, tmp_path / "parts", 3)
    elif form == "CSV":
        table.write_csv(data := tmp_path / "policies.csv")
    elif form == "JSON Lines":
        table.write_ndjson(data := tmp_path / "policies.jsonl")
    assert 'keep "N/A" as a value with scan_table(data, missing=[])' in warning(data)
    model = train(rarecast.scan_table(data, missing=[]))
    assert risk(model, None, "N/A") == pytest.approx([0.2, 0.03], abs=0.04)


def test_the_remedy_works_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    policies({"NA": 0.2, "?": 0.03, "EMEA": 0.05}).write_parquet("p.parquet")
    assert '(--missing "")' in warning("p.parquet")
    command = ["train", "p.parquet", "--target", "lapsed", "--learner", "logistic"]
    assert main([*command, "--missing", "", "-o", "m.rarecast"]) == 0
    assert risk(rarecast.load("m.rarecast"), "NA", "?") == pytest.approx([0.2, 0.03], abs=0.04)


def test_spellings_that_the_user_called_missing_are_not_questioned():
    train(rarecast.scan_table(policies({"n.d.": 0.2, None: 0.03, "gold": 0.05}), missing="n.d."))


def test_the_rates_are_those_of_the_table_where_it_is_sampled(monkeypatch):
    table = policies({"ab": 0.1, "AB": 0.02, "c": 0.02}, rows=12_000)
    monkeypatch.setattr(profile, "_NON_EVENTS", 3000)
    shown = float(warning(table).partition("rate is ")[2].partition("%")[0])
    assert shown == pytest.approx(100 * table.filter(plan="ab")["lapsed"].mean(), rel=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_nothing_is_found_in_pure_noise(seed):
    plans = [each for n in range(40) for each in (f"p{n}", f"P{n}", f" p{n}")]
    train(policies(dict.fromkeys([*plans, "NA", "", None], 0.02), rows=6000, seed=seed))


def test_one_customers_spelling_is_no_evidence():
    customer = np.arange(4000) // 40
    table = policies({"gold": 0.05, "basic": 0.05}, rows=4000).with_columns(customer=customer)
    own = pl.col("customer") == 7
    table = table.with_columns(
        plan=pl.when(own).then(pl.lit("GOLD")).otherwise("plan"), lapsed=own | pl.col("lapsed")
    )
    assert '"GOLD"' in warning(table.drop("customer"))
    train(table, groups="customer")


@pytest.mark.parametrize("events", [2, 5])
def test_a_few_events_in_a_few_rows_are_judged_exactly(events):
    side, event = np.arange(5000) < 20, np.isin(np.arange(5000), [*range(events), *range(50, 75)])
    exact = fisher_exact([[events, 20 - events], [25, 4955]], alternative="greater").pvalue
    assert p_value_of_difference(side, event, None) == pytest.approx(2 * exact, rel=1e-4)
