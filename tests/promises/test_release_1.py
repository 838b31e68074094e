"""The files and pickles that the first release wrote from a synthetic table. Never replace them."""

import json
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rarecast
from rarecast._storage.old_names import OLD_MODULES
from tests.model.models import with_foreign_learner
from tests.promises.foreign import CAN_OPEN, foreign

HERE = Path(__file__).with_name("release_1")
EXPECTED = json.loads((HERE / "expected.json").read_text(encoding="utf-8"))
ROWS = HERE / "rows.csv"
pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")


def as_it_is(value, tmp_path):
    return value


def pickled_again(value, tmp_path):
    return pickle.loads(pickle.dumps(value))


def saved_again(model, tmp_path):
    model.save(tmp_path / "again")
    return rarecast.load(tmp_path / "again")


def unpickled(name):
    return pickle.loads((HERE / name).read_bytes())


@pytest.mark.parametrize("kept", [as_it_is, saved_again, pickled_again])
@pytest.mark.parametrize("name", [*sorted(p.stem for p in HERE.glob("*.rarecast")), "model.pickle"])
def test_a_model_gives_what_it_gave(name, kept, tmp_path):
    is_pickle = name == "model.pickle"  # of the blend
    model = unpickled(name) if is_pickle else rarecast.load(HERE / f"{name}.rarecast")
    model, expected = kept(model, tmp_path), EXPECTED["blend" if is_pickle else name]
    then = pl.DataFrame(expected["scores"])
    scores = model.predict_table(ROWS, reasons=2).select(then.columns)
    assert_frame_equal(scores, then, rel_tol=1e-10, abs_tol=0)
    assert model.threshold == expected["threshold"]
    if expected["report"]:
        report = kept(model, tmp_path).report.to_dict()
        assert {key: report[key] for key in expected["report"]} == expected["report"]
    if "f1_threshold" in expected:
        assert model.retune(threshold="f1").threshold == pytest.approx(expected["f1_threshold"])


@pytest.mark.parametrize("kept", [as_it_is, pickled_again])
@pytest.mark.parametrize("name", ["model.pickle", "classifier.pickle", foreign("foreign.pickle")])
def test_a_pickled_model_or_estimator_gives_what_it_gave(name, kept, tmp_path):
    fitted = kept(unpickled(name), tmp_path)
    rows = rarecast.read_table(ROWS).select(getattr(fitted, "feature_names_in_", pl.all()))
    np.testing.assert_allclose(fitted.predict_proba(rows)[:, 1], EXPECTED[name], rtol=1e-10)


@pytest.mark.parametrize("kept", [as_it_is, pickled_again])
def test_a_pickled_calibrator_gives_what_it_gave(kept, tmp_path):
    calibrated = kept(unpickled("calibrator.pickle"), tmp_path).predict(np.linspace(0.01, 0.99, 9))
    np.testing.assert_allclose(calibrated, EXPECTED["calibrator.pickle"], rtol=1e-10)


def test_an_old_pickle_opens_in_a_process_that_has_not_imported_rarecast():
    script = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).threshold)"
    printed = subprocess.check_output([sys.executable, "-c", script, HERE / "model.pickle"])
    assert float(printed) == EXPECTED["blend"]["threshold"]


def test_an_old_model_keeps_its_origin_and_its_event_rate_through_retuning():
    old = rarecast.load(HERE / "retuned.rarecast")
    before, new = old.report.to_dict(), old.retune(calibration="none", threshold="mcc")
    after = new.report.to_dict()
    assert after["origin"]["retuned"].startswith(before["origin"]["retuned"] + ", then ")
    assert after["origin"]["split"] == before["origin"]["split"]
    means = [
        each.report.metrics.filter(metric="mean_probability")["estimate"] for each in (old, new)
    ]
    assert means[1].item() == pytest.approx(means[0].item(), rel=0.05)


def test_a_new_pickle_names_nothing_private_and_holds_the_file(tmp_path):
    model = rarecast.load(HERE / "blend.rarecast")
    others = [unpickled(f"{name}.pickle") for name in ("classifier", "calibrator")]
    others.append(unpickled("foreign.pickle") if CAN_OPEN else with_foreign_learner())
    for value in (model, model.report, *others, rarecast.UnderBaggingKFold()):
        words = {word for _, word, _ in pickletools.genops(pickle.dumps(value))}
        assert {w for w in words if isinstance(w, str) and w.startswith("rarecast")} == {"rarecast"}
    model.save(tmp_path / "model")
    assert (tmp_path / "model").read_bytes() in pickle.dumps(model)
    assert pickled_again(model.report, tmp_path).to_dict() == model.report.to_dict()


def test_no_module_has_taken_an_old_name():
    source = Path(rarecast.__file__).parents[1]
    assert not [name for name in OLD_MODULES if list(source.glob(name.replace(".", "/") + ".py"))]


def test_an_old_models_page_says_that_retuning_will_count_other_rows(tmp_path):
    rarecast.load(HERE / "blend.rarecast").report.save(tmp_path / "page.html")
    assert "kept no test scores" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_an_old_report_of_two_models_still_says_that_the_lead_is_clear():
    report = unpickled("report.pickle")
    assert '"sharp" has the best average precision, 0.808.' in str(report)
    assert 'Its lead over "noisy" is clear.' in str(report)
