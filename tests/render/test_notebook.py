"""What a notebook shows: a summary with its charts, progress, and the package's help."""

import base64
import pydoc
import re
import sys
import textwrap
import threading
from types import SimpleNamespace

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import rarecast
from rarecast._render.progress import progress_display
from tests.render.samples import AWKWARD, table, true_probabilities

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread")
Y, P = true_probabilities(800, -2.0)
DAYS = table().with_columns(day=pl.int_range(3000) // 100)


@pytest.fixture(scope="module")
def model():
    rows = DAYS[:2000].rename({"price": AWKWARD[1]})
    return rarecast.train(rows, "y", time="day", learner="logistic")


@pytest.fixture
def kernel(monkeypatch):
    """Stand in for IPython in a kernel, and record each state of the output."""
    kernel = SimpleNamespace(states=[], updated=threading.Event())

    def update(state, raw):
        kernel.states.append(state)
        kernel.updated.set()

    def display(state, raw, display_id):
        kernel.states.append(state)
        return SimpleNamespace(update=update)

    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=kernel))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    return kernel


def charts_in(shown):
    pictures = re.findall(r'base64,([^"]*)" alt="Chart: ([^"]*)"', shown._repr_html_())
    assert all(base64.b64decode(png).startswith(b"\x89PNG") for png, _ in pictures)
    return [title for _, title in pictures]


def test_a_model_and_its_report_show_the_same_charts(model):
    assert charts_in(model) == charts_in(model.report)
    assert charts_in(model)[::3] == ["Precision and recall", "The columns it relies on"]


def test_each_kind_of_report_shows_its_own_charts(model):
    later = DAYS[2000:].rename({"price": AWKWARD[1]})
    assert charts_in(model.monitor(later, every=5))[0] == "Event rate, by period"
    assert charts_in(rarecast.evaluate_regression(P, P**2))[1] == "Residuals"
    assert "Are the probabilities true?" not in charts_in(rarecast.evaluate(Y, 900 * P))


def test_the_output_leaves_the_notebook_alone(model):
    before = pyplot.get_fignums(), dict(matplotlib.rcParams)
    html = model._repr_html_()
    assert (pyplot.get_fignums(), dict(matplotlib.rcParams)) == before
    styles = html.partition("<style>")[2].partition("</style>")[0]
    selectors = re.findall(r"(?m)^(.*?) \{", re.sub(r":is\(.*?\)", "", styles))
    assert all(part.startswith(".rarecast") for line in selectors for part in line.split(", "))
    assert not re.search(r"[ {](color|background):", styles)  # the theme sets these
    assert not re.search(r"<(h\d|script|img src=x)", html)


def test_plot_needs_no_name(model):
    figure = model.report.plot().figure
    pyplot.close(figure)
    assert [ax.get_title() for ax in figure.axes] == charts_in(model)
    ax = Figure().add_subplot()
    assert model.report.plot(ax=ax) is ax
    assert ax.get_xlabel() == "Events caught (recall)"


def test_progress_shows_at_once_keeps_moving_and_is_cleared_after_an_error(kernel):
    def fail():
        with progress_display("auto") as show:
            assert kernel.states[0]["text/plain"] == "Starting (0:00)"
            show("<b>Fitting", 2, 5)
            assert kernel.updated.wait(30)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert re.search('value="2" max="5".*&lt;b&gt;Fitting, 2 of 5', kernel.states[-2]["text/html"])
    assert not any(kernel.states[-1].values())


@pytest.mark.parametrize(("options", "is_shown"), [({}, True), ({"progress": False}, False)])
def test_training_shows_progress_in_a_notebook_by_default(kernel, options, is_shown):
    rarecast.train(table(600), "y", learner="logistic", **options)
    assert bool(kernel.states) == is_shown


def test_a_models_long_jobs_show_progress_in_a_notebook(model, kernel, tmp_path):
    later = DAYS[2000:].rename({"price": AWKWARD[1]})
    for job in (
        model.evaluate,
        model.monitor,
        lambda rows: model.predict_file(rows, tmp_path / "o.csv"),
    ):
        kernel.states.clear()
        job(later)
        assert kernel.states


def test_a_classifier_in_a_notebook_and_a_script_in_a_terminal_are_silent(
    kernel, monkeypatch, capsys
):
    rarecast.RareEventClassifier(learner="logistic").fit(np.log(P)[:, None], Y)
    monkeypatch.delitem(sys.modules, "IPython")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress_display("auto") as show:
        show("Fitting", 1, 2)
    assert (kernel.states, capsys.readouterr().err) == ([], "")


def test_the_packages_help_starts_with_a_program_that_runs(tmp_path, monkeypatch):
    first_screen = pydoc.render_doc(rarecast, renderer=pydoc.plaintext).splitlines()[:24]
    program = "\n".join(first_screen).partition("::")[2].partition("help(")[0]
    monkeypatch.chdir(tmp_path)
    table().rename({"y": "fraud"}).write_csv("payments.csv")
    table(50).drop("y").write_csv("today.csv")
    exec(textwrap.dedent(program), names := {})
    assert names["alerts"].height == 50
