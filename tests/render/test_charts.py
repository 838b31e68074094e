import io
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from matplotlib import font_manager, pyplot
from matplotlib.colors import rgb_to_hsv, to_rgb
from matplotlib.figure import Figure

import rarecast
from rarecast._core.column import Column
from rarecast._render.charts import shapes
from tests.render.samples import AWKWARD, LONG, altered, scaled_odds, table, true_probabilities

CLASSIFICATION = [
    "roc",
    "precision_recall",
    "thresholds",
    "reliability",
    "histogram",
    "gain",
    "net_benefit",
]


@pytest.fixture(autouse=True)
def _close_figures():
    pyplot.close("all")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def report():
    y, p = true_probabilities(30_000)
    return rarecast.evaluate(y, scaled_odds(p, 10), n_resamples=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CLASSIFICATION)
def test_a_chart_goes_on_the_axes_given_and_leaves_the_style_alone(report, name):
    before, ax = dict(matplotlib.rcParams), Figure().add_subplot()
    assert report.plot(name, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), format="png")
    assert ax.figure.axes == [ax]
    assert ax.get_xlabel()
    assert (dict(matplotlib.rcParams), pyplot.get_fignums()) == (before, [])


def test_probabilities_that_are_too_high_fall_below_the_diagonal(report):
    ax = report.plot("reliability")
    predicted, observed = ax.lines[0].get_data()
    assert np.median(observed / predicted) < 0.3
    assert ax.get_ylabel() == "Observed event rate"


def test_the_compare_figure_has_a_line_at_each_mean_and_at_the_event_rate():
    report = rarecast.compare(table(), "y", learner="logistic")
    above, below = report.plot("reliability").figure.axes
    means = report.metrics.filter(metric="mean_probability")
    assert [label.get_text() for label in below.get_yticklabels()] == means["model"].to_list()
    assert [c.get_segments()[0][0, 0] for c in below.collections] == means["estimate"].to_list()
    rate = report.metrics.filter(metric="event_rate")["estimate"][0]
    assert [line.get_xdata()[0] for line in below.lines] == [rate]
    assert above.get_xlim() == below.get_xlim()


@pytest.mark.parametrize("name", ["roc", "gain"])
def test_a_constant_follows_chance_on_a_logarithmic_axis(name):
    y, p = true_probabilities(5000)
    ax = rarecast.evaluate(y, {"constant": np.full(len(y), 0.02), "real": p}).plot(name)
    x, recall = ax.lines[0].get_data()
    assert ax.get_xscale() == "log"
    assert len(x) > 20
    assert recall == pytest.approx(x)


def test_names_are_drawn_as_written():
    y, p = true_probabilities(600, -2.0)
    names = [AWKWARD[2], "_hidden"]
    ax = rarecast.evaluate(y, dict.fromkeys(names, p)).plot("reliability")
    ax.figure.savefig(io.BytesIO(), format="png")  # would fail on the broken formula
    assert [text.get_text() for text in ax.get_legend().get_texts()][:2] == names


@pytest.mark.filterwarnings("error:Glyph")
def test_japanese_column_names_have_glyphs():
    if not any("CJK" in font.name for font in font_manager.fontManager.ttflist):
        pytest.skip("no CJK font is installed")
    model = rarecast.train(table().rename({"amount": "金額"}), "y", learner="logistic")
    ax = model.report.plot("importance")
    ax.figure.savefig(io.BytesIO(), format="png")
    assert "金額" in [label.get_text() for label in ax.get_yticklabels()]


def test_residuals_are_actual_less_predicted():
    report = rarecast.evaluate_regression([1, 2, 4], [2, 2, 1])
    assert report.plot("actual").lines[0].get_xydata().tolist() == [[2, 1], [2, 2], [1, 4]]
    assert report.plot("residuals").lines[0].get_xydata().tolist() == [[2, -1], [2, 0], [1, 3]]


def test_a_chart_that_does_not_exist_opens_no_figure(report):
    with pytest.raises(ValueError, match="This report has: roc"):
        report.plot("residuals")
    assert pyplot.get_fignums() == []


def test_scores_on_different_scales_each_fill_the_chart():
    y, p = true_probabilities(2000, -3.0)
    report = rarecast.evaluate(y, {"risk": p, "points": 900 + 60 * np.log(p)}, threshold="f1")
    ax = report.plot("thresholds")
    shares = report.curve("thresholds").filter(model="risk")["flag_rate"].to_numpy()
    assert ax.get_xlabel() == "Cases flagged, riskiest first"
    for line in ax.lines[:2]:
        assert line.get_xdata() == pytest.approx(shares)
    for bars in report.plot("histogram").patches:
        assert bars.get_data().edges[[0, -1]].tolist() == [0, 1]
    assert rarecast.evaluate(y, {"a": p, "b": p / 2}).plot("thresholds").get_xlabel() == "Threshold"


@pytest.mark.parametrize("name", ["precision_recall", "thresholds"])
def test_a_precision_of_zero_is_drawn_at_zero(name):
    y, p = true_probabilities(20_000, -7.0)
    ax = rarecast.evaluate(y, np.roll(p, 1), n_resamples=0).plot(name)
    assert ax.get_yscale() != "linear"
    assert ax.get_ylim()[0] == ax.get_yticks()[0] == 0


def test_long_column_names_are_whole_among_the_importances():
    report = rarecast.evaluate(*true_probabilities(600, -2.0))
    ax = altered(report, importance=dict(zip(LONG, (1.0, 2.0, 3.0), strict=True))).plot(
        "importance"
    )
    assert [label.get_text().replace("\n", "") for label in ax.get_yticklabels()] == LONG
    assert [bar.get_width() for bar in ax.patches] == [1, 2, 3]


def test_the_first_models_have_colours_far_apart():
    y, p = true_probabilities(600, -2.0)
    lines = rarecast.evaluate(y, dict.fromkeys("abcd", p)).plot("roc").lines[:4]
    hues = np.sort([rgb_to_hsv(to_rgb(line.get_color()))[0] for line in lines])
    assert np.diff(hues).min() > 0.1


@pytest.mark.parametrize(("value", "shown"), [(0.029441971, "0.02944"), (-9999.99, "-9999.99")])
def test_a_special_value_is_named_briefly_and_a_code_in_full(value, shown):
    shape = SimpleNamespace(
        column=Column("rate", "number"), values=np.array([value]), special=np.array([True])
    )
    assert shapes._name(shape, value) == shown
