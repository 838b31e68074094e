"""``Model.recipe``, its fingerprint, and the validator's section that shows it."""

import inspect
import json
import pickle
from datetime import date, timedelta
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from msgspec import structs
from sklearn.linear_model import LogisticRegression

import rarecast
from tests.render.samples import AWKWARD, altered
from tests.synthetic import claims, in_parts

pytestmark = [
    pytest.mark.usefixtures("few_resamples", "one_thread", "rough_charts"),
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
]
FIRST_RELEASE = Path(__file__).parents[1] / "promises" / "release_1"
ROW = np.arange(1200)
TABLE = claims(1200, intercept=-2.0)[0].with_columns(
    pl.when(pl.Series(ROW % 7 > 0)).then(pl.col("b")).alias("b"),
    pl.when(pl.Series(ROW != 5)).then(pl.col("y")).alias("y"),
    day=pl.Series([date(2024, 1, 13) + timedelta(int(n) // 10) for n in ROW]),
    who=ROW % 60,
    w=1 + ROW % 3,
)
QUICK = {"learner": "logistic", "n_bags": 1}


def through_json(model):
    return json.loads(json.dumps(model.recipe, allow_nan=False))


def fingerprint(data):
    options = {"sample_weight": "w", "ignore": ["noise", "region"], "by": "region"}
    return rarecast.train(data, "y", learner="logistic", **options).recipe["data"]["fingerprint"]


@pytest.mark.parametrize(
    "options",
    [
        {"random_state": None, "learner_params": {"num_iterations": np.int64(5)}},
        {
            "pos_label": np.True_,
            "ignore": iter(["noise"]),
            "types": {"who": "category"},
            "sample_weight": "w",
            "groups": "who",
            "by": "region",
            "learner": "logistic",
            "learner_params": {"C": float("inf")},
            "sampling": "uniform",
            "negatives_per_positive": np.float32(2.1),
            "n_bags": np.int32(2),
            "calibration": "isotonic",
            "threshold": np.float64(0.3),
            "test_size": 0.3,
        },
        {"time": "day", "entities": "who", "label_delay": timedelta(2), "refit": False, **QUICK},
    ],
    ids=["defaults", "most", "history"],
)
def test_the_recipe_makes_the_same_model(options, tmp_path):
    model = rarecast.train(TABLE, "y", **options)
    model.save(tmp_path / "first")
    recipe = through_json(rarecast.load(tmp_path / "first"))
    again = rarecast.train(TABLE, recipe["target"], **recipe["options"])
    history = TABLE if "entities" in options else None
    first, second = (each.predict_proba(TABLE, history=history) for each in (model, again))
    assert np.array_equal(first, second)
    assert (again.threshold, again.recipe) == (model.threshold, recipe)
    keywords = set(inspect.signature(rarecast.train).parameters) - {"data", "target"}
    assert set(recipe["options"]) == keywords - {"like", "n_jobs", "client", "progress"}


def test_it_keeps_how_a_file_was_read_but_no_path(tmp_path):
    TABLE.write_csv(path := tmp_path / "secret.csv", separator=":")
    table = rarecast.scan_table(path, separator=":", missing="east", types={"who": "category"})
    settings = {"num_iterations": 3, "output_model": str(tmp_path / "secret.txt")}
    model = rarecast.train(table, "y", learner="lightgbm", n_bags=1, learner_params=settings)
    recipe = through_json(model)
    assert "secret" not in str(recipe)
    table = rarecast.scan_table(path, **recipe["data"]["reading"])
    again = rarecast.train(table, "y", **recipe["options"])
    assert np.array_equal(again.predict_proba(TABLE), model.predict_proba(TABLE))
    model.recipe["options"]["types"].clear()
    assert model.recipe == recipe == again.recipe


def test_the_python_on_the_page_makes_the_same_model(tmp_path):
    names = {"a": 'it\'s, "a"', "noise": "a name with spaces, " * 3 + "and more", "who": "auto"}
    TABLE.rename(names).write_csv(path := tmp_path / "t.csv")
    table = rarecast.scan_table(path, missing=["", "east", "96"])
    options = {"ignore": names["noise"], "monotone": {names["a"]: 1}, "test_size": 0, **QUICK}
    model = rarecast.train(table, "y", groups="auto", **options).retune(threshold="min_recall=0.8")
    model.report.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    code = unescape(page.partition('<pre class="recipe calls"><code>')[2].partition("</code>")[0])
    assert max(map(len, code.splitlines())) <= 88
    exec(code, variables := {"rarecast": rarecast, "data": path})
    assert variables["model"].recipe == model.recipe
    assert np.array_equal(variables["model"].predict_proba(path), model.predict_proba(path))


def test_the_fingerprint_is_the_same_from_every_format(tmp_path):
    TABLE.write_csv(tmp_path / "t.csv")
    TABLE.to_pandas().to_csv(tmp_path / "pandas.csv", index=False)  # which writes True, not true
    forms = [tmp_path / "t.csv", tmp_path / "pandas.csv", in_parts(TABLE, tmp_path / "parts", 3)]
    assert {fingerprint(form) for form in [*forms, TABLE.to_pandas()]} == {fingerprint(TABLE)}


def test_one_changed_cell_changes_the_fingerprint():
    changes = [
        ("a", 0, np.nextafter(TABLE["a"][0], 9)),
        ("a", 5, 0.0),  # a row with no label
        ("b", 0, 0.0),  # which was missing
        ("region", 1199, TABLE["region"][1199].upper()),
        ("y", 9, not TABLE["y"][9]),
        ("day", 600, date(2020, 1, 1)),
        ("w", 3, 0),
    ]
    tables = [TABLE.with_columns(TABLE[name].clone().scatter(row, v)) for name, row, v in changes]
    tables += [TABLE, TABLE[[1, 0, *ROW[2:].tolist()]], TABLE.rename({"a": "c"})]
    assert len({fingerprint(each) for each in tables}) == len(tables)


def test_retunings_are_listed_and_can_be_replayed():
    model = rarecast.train(TABLE[:800], "y", **QUICK)
    retuned = model.retune(TABLE[800:]).retune(threshold="min_recall=0.8", prevalence=0.01)
    recipe = through_json(pickle.loads(pickle.dumps(retuned)))
    assert recipe["options"] == model.recipe["options"]
    first, second = recipe["data"]["retunings"]
    assert second["fingerprint"] is None
    other = model.retune(TABLE[801:]).recipe["data"]["retunings"][0]
    assert first["fingerprint"] not in (None, other["fingerprint"])
    again = model.retune(TABLE[800:], **first["options"]).retune(**second["options"])
    assert np.array_equal(again.predict_proba(TABLE), retuned.predict_proba(TABLE))
    assert again.threshold == retuned.threshold


def test_another_librarys_learner_is_named_with_its_parameters():
    classifier = rarecast.RareEventClassifier(learner=LogisticRegression(C=0.5), random_state=4)
    model = classifier.fit(TABLE[6:].select("a"), TABLE[6:]["y"]).model_
    options = through_json(model)["options"]
    assert options["learner"].endswith(".LogisticRegression")
    assert (options["learner_params"]["C"], options["random_state"]) == (0.5, 4)
    assert "sklearn" in model.recipe["versions"]


def test_older_and_imported_models_give_what_is_known():
    panel, retuned, imported = (
        through_json(rarecast.load(FIRST_RELEASE / f"{name}.rarecast"))
        for name in ("panel", "retuned", "imported")
    )
    assert (panel["options"], panel["target"], panel["data"]["fingerprint"]) == ({}, "bad", None)
    assert len(retuned["data"]["retunings"]) == 1
    assert (imported["options"], imported["target"], imported["versions"]) == ({}, None, {})


def test_the_page_has_a_section_to_file(tmp_path):
    names = dict(zip(["north", "south", "east"], AWKWARD[1::2], strict=True))
    table = TABLE.with_columns(pl.col("region").replace(names)).rename({"noise": AWKWARD[0]})
    model = rarecast.train(table, "y", by="region", ignore=AWKWARD[0], **QUICK)
    provenance, recipe = model.report._evidence.provenance, model.recipe
    recipe["options"]["monotone"] = {"a": 1, "b": -1}
    constrained = structs.replace(provenance.recipe, options=recipe["options"])
    report = altered(model.report, provenance=structs.replace(provenance, recipe=constrained))
    report.save(tmp_path / "page.html")
    section = (tmp_path / "page.html").read_text().partition('<section id="validation">')[2]
    for title in ("Data", "Method", "Constraints", "Risk bands", "The widest gaps", "Limits"):
        assert f"<h3>{title}</h3>" in section
    assert "a</th><td>The probability never falls" in section
    assert "b</th><td>The probability never rises" in section
    assert "<img" not in section
    assert "<script>alert" not in section
    printed = section.partition('<pre class="recipe"><code>')[2].partition("</code>")[0]
    assert json.loads(unescape(printed)) == recipe
    report.save(tmp_path / "page.md")
    assert recipe["data"]["fingerprint"] in (tmp_path / "page.md").read_text()
