"""A model that a release saved opens whole in every later one. These files are never replaced.

Each folder holds synthetic rows, models in one released format, and what that release made of them.
"""

import json
import zipfile
from pathlib import Path

import msgspec
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rarecast

HERE = Path(__file__).parent
MODELS = sorted(HERE.glob("format_*/*.rarecast"))
pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("rough_charts"),
]


def test_every_format_has_its_models(tmp_path):
    rarecast.load(MODELS[0]).save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        latest = json.loads(archive.read("rarecast.json"))["format"]
    assert {path.parent.name for path in MODELS} == {f"format_{n + 1}" for n in range(latest)}


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_model_opens_whole(path, saved_again, tmp_path, request):
    expected = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    model = rarecast.load(path)
    if saved_again:
        model.save(tmp_path / "again")
        first, model = model, rarecast.load(tmp_path / "again")
        if "report" in expected:  # the same evidence gives the same charts
            assert evidence_of(model) == evidence_of(first)
            request.getfixturevalue("no_charts")

    assert list(model.classes) == expected["classes"]
    for name in ("features", "threshold", "threshold_rule"):
        assert getattr(model, name) == expected[name]
    history = path.with_name(expected["history"]) if "history" in expected else None
    # This model's stored history is shorter than its windows, and its release warned of that.
    options = {"history": history, "allow": "history-short" if path.stem == "monotone" else ()}
    rows = path.with_name(expected.get("rows", "rows.csv"))
    scores = model.predict_table(rows, reasons=1, **options)
    then = pl.DataFrame(expected["scores"])
    assert_frame_equal(scores.select(then.columns), then, rel_tol=1e-10, abs_tol=0)
    if "report" in expected:
        report = model.report.to_dict()
        if path.parent.name == "format_2" and (tested := report["tested_threshold"]):
            report |= {"threshold": tested, "thresholds": {"model": tested}}  # as they were named
        assert {key: report[key] for key in expected["report"]} == expected["report"]
        assert model.retune(threshold="youden").threshold == pytest.approx(expected["youden"])
        model.report.save(tmp_path / "report.html")
    if "recipe" in expected:
        assert model.recipe == expected["recipe"]
        assert_as_stored(model.report.curve("bands"), expected["bands"])
        assert_as_stored(model.contributions(rows, **options)[:5], expected["contributions"])
        for column, effects in expected["effects"].items():
            assert_as_stored(model.effects(column), effects)


def evidence_of(model):
    return msgspec.json.encode(model.report._evidence, enc_hook=lambda array: array.tolist())


def assert_as_stored(frame, columns):
    assert_frame_equal(frame, pl.DataFrame(columns), rel_tol=1e-10, abs_tol=1e-12)
