import json
import pickle
import re

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import rarecast
from tests.render.samples import AWKWARD, scaled_odds, table, true_probabilities

Y, P = true_probabilities(400, -2.0)
EDGES = {
    "no events": lambda: rarecast.evaluate([0, 0, 0], [0.1, 0.2, 0.3]),
    "only events": lambda: rarecast.evaluate([1, 1], [0.1, 0.9]),
    "labels": lambda: rarecast.evaluate(Y, P > 0.3),
    "labels beside scores": lambda: rarecast.evaluate(Y, {"a": P > 0.3, "b": P, "c": P * 9 - 4}),
    "scores": lambda: rarecast.evaluate(Y, P * 900 - 300, threshold=-50),
    "a constant": lambda: rarecast.evaluate(Y, np.full(400, 0.2)),
    "constant scores": lambda: rarecast.evaluate(Y, np.full(400, 7.0)),
    "certainty": lambda: rarecast.evaluate([0, 0, 1, 1], [0, 1e-300, 0.5, 1], threshold=0),
    "one number": lambda: rarecast.evaluate_regression([0.0], [0.0]),
    "huge numbers": lambda: rarecast.evaluate_regression([1e200, 0], {"a": [0, 1], "b": [1, 1]}),
}


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("edge", EDGES)
def test_every_format_copes_with_an_edge(edge, tmp_path):
    report = EDGES[edge]()
    texts = [repr(report), report._repr_html_()]
    report.plot(ax=Figure().add_subplot())
    for name in ("r.html", "r.md", "r.json"):
        report.save(tmp_path / name)
        texts.append((tmp_path / name).read_text("utf-8"))
    assert json.loads(texts[-1], parse_constant=refuse) == report.to_dict()
    for text in texts[:-1]:
        prose = re.sub(r"<(script|svg).*?</\1>|base64,[^>]*", "", text, flags=re.DOTALL)
        assert not re.search(r"\b(None|nan|inf)\b", prose)


def test_the_data_has_the_promised_shape():
    report = rarecast.evaluate(Y, {"a": P, "b": P**2}, threshold=0.3, by=np.arange(400) % 2)
    results = report.to_dict()
    assert [results[key] for key in ("schema", "rows", "events", "threshold")] == [
        1,
        400,
        Y.sum(),
        0.3,
    ]
    assert results["metrics"] == report.metrics.to_dicts()
    assert list(results["comparisons"][0]) == [
        *("model", "baseline", "metric", "difference", "lower", "upper", "p_value")
    ]
    assert [segment["rows"] for segment in results["segments"]] == [200, 200]
    assert [f["code"] for f in results["findings"]] == [f.code for f in report.findings]
    assert pickle.loads(pickle.dumps(report)).to_dict() == results


def test_the_page_stays_small_with_many_models_and_segments(tmp_path):
    y, p = true_probabilities(4_500, -2.0)
    noise = np.random.default_rng(1).lognormal(0, 1, (9, len(y)))
    models = {f"m{index}": scaled_odds(p, factor) for index, factor in enumerate(noise)}
    report = rarecast.evaluate(y, models, by=np.arange(len(y)) % 51, n_resamples=0)
    report.save(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert len(page.encode()) < 2_000_000
    assert "leave out 1 of the models" in page
    assert "largest 50 of 51 segments" in page
    assert "://" not in page


def test_the_page_is_the_same_whatever_the_users_style(tmp_path):
    report = rarecast.evaluate(Y, P)
    report.save(tmp_path / "a.html")
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True, "lines.linewidth": 9}):
        report.save(tmp_path / "b.html")
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


def test_an_unknown_format_is_refused_and_writes_nothing(tmp_path):
    with pytest.raises(ValueError, match=r"\.html, \.json or \.md"):
        rarecast.evaluate(Y, P).save(tmp_path / "r.pdf")
    assert list(tmp_path.iterdir()) == []


def test_a_model_shows_its_columns_as_text():
    model = rarecast.train(table().rename({"amount": AWKWARD[1]}), "y", learner="logistic")
    assert AWKWARD[1] in repr(model)
    assert f"{model.threshold:.4g} (rule: f1)" in repr(model)
    assert "<img src=x" not in model._repr_html_()
    assert "&lt;img" in model._repr_html_()
