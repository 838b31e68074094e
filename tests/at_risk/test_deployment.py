"""Times at risk on the command line, in the service, and in ONNX and SQL."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rarecast
from tests.at_risk.tables import NEW_MACHINES, NEW_POLICIES, POLICIES
from tests.export.engines import Engine, library_scores
from tests.seams import main, scorer_of
from tests.server.in_process import Service, as_json
from tests.times_at_risk import FOLLOW_UP

EXPOSURES = [0, 1e-12, 1e-4, 0.01, 0.02, 2, 40, 1e6, -1, None]
EDGES = NEW_POLICIES[:60].with_columns(
    years=pl.Series([*EXPOSURES, *NEW_POLICIES["years"][10:60]], dtype=pl.Float64)
)


@pytest.fixture(scope="module")
def small():
    """Return a model of few trees, whose departure from proportion is not level."""
    options = {"learner": "lightgbm", "learner_params": {"num_iterations": 8}, "n_bags": 1}
    model = rarecast.train(POLICIES[:8000], "claims", exposure="years", **options)
    short, long = model.predict_table(EDGES[[0, 0]].with_columns(years=np.array([0.1, 2])))["rate"]
    assert short > 2 * long
    return model


@pytest.mark.parametrize(
    ("table", "target", "options", "flags"),
    [
        (NEW_POLICIES, "claims", {"exposure": "years"}, "--exposure years"),
        (
            NEW_MACHINES,
            "status",
            FOLLOW_UP,
            "--pos-label failed --duration days --horizon 365 --competing sold",
        ),
    ],
    ids=["exposure", "duration"],
)
def test_the_commands_give_the_librarys_scores(
    table, target, options, flags, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    table[:2000].write_parquet("t.parquet")
    assert main(f"train t.parquet --target {target} {flags} --learner logistic -o m".split()) == 0
    assert main(["predict", "m", "t.parquet", "-o", "scored.parquet"]) == 0
    model = rarecast.train("t.parquet", target, learner="logistic", **options)
    assert_frame_equal(pl.read_parquet("scored.parquet"), model.predict_table("t.parquet"))


@pytest.mark.usefixtures("no_charts")
def test_the_page_says_what_the_probability_is_of(case, tmp_path):
    model = case[0]
    model.report.save(tmp_path / "report.html")
    words = "At least one event in a row" if "years" in model.features else "The event within 365"
    assert words in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("reasons", [0, 2])
def test_the_service_gives_the_librarys_scores_and_rates(case, rows, reasons):
    model, table = case[0], case[1][:rows]
    records = table.select(model.features).to_dicts()
    answers = as_json(scorer_of(model).score(records, reasons, None))
    wanted = model.predict_table(table).drop("prediction")
    assert ("rate" in answers[0]) == ("years" in model.features)
    for name in wanted.columns:
        assert [answer[name] for answer in answers] == pytest.approx(wanted[name].to_list())


def test_the_service_gives_no_rate_to_a_record_with_no_exposure(of_claims):
    good, bad = NEW_POLICIES[:2].drop("claims").to_dicts()
    answers = as_json(scorer_of(of_claims).score([good, bad | {"years": -1}], 0, None))
    assert answers[0]["rate"] > 0
    assert (answers[1]["probability"], answers[1]["rate"]) == (None, None)
    assert "no-exposure" in str(answers[1]["warnings"])


def test_the_store_refuses_a_label_that_it_could_not_keep_whole(case, tmp_path):
    model, table = case
    service = Service(model, None, store=tmp_path / "store")
    [answer] = service.predict(table[:1].select(model.features).to_dicts())
    label = 3 if "years" in model.features else "sold"
    with pytest.raises(rarecast.DataError, match="keeps only whether there was an event"):
        service.labels([{"id": answer["id"], "label": label}])
    service.labels([{"id": answer["id"], "label": model.classes[1]}])


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
@pytest.mark.parametrize("name", ["onnx", "duckdb", "sqlite"])
def test_an_export_gives_the_probability_and_the_rate_at_any_exposure(small, name, tmp_path):
    found, wanted = Engine(name, tmp_path).scores(small, EDGES), library_scores(small, EDGES)
    assert wanted["rate"].null_count() == 2
    for column in ("probability", "rate"):
        ours, theirs = (each[column].cast(pl.Float64).to_numpy() for each in (wanted, found))
        np.testing.assert_allclose(theirs, ours, rtol=1e-9)
    assert (found["flagged"].fill_null(False) == wanted["prediction"].eq_missing(1)).all()


def test_a_model_of_risk_within_a_horizon_exports_as_any_other(tmp_path):
    model = rarecast.train(NEW_MACHINES[:2000], "status", learner="logistic", **FOLLOW_UP)
    gap, wrong_flags = Engine("onnx", tmp_path).differences(model, NEW_MACHINES[:100].drop("days"))
    assert (gap < 1e-12, wrong_flags) == (True, 0)
