"""Set-up that spares the tests work which none of them is about."""

import pytest
from matplotlib.figure import Figure

from rarecast._render import page
from rarecast._render.charts import drawing
from tests.seams import short_bootstrap


@pytest.fixture(scope="module")
def few_resamples():
    """Shorten the bootstrap in a model's own report, for a file that reads no such interval."""
    with short_bootstrap():
        yield


@pytest.fixture(scope="module")
def one_thread():
    """Make one thread the default, as on small tables more threads only wait for each other."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.sched_getaffinity", lambda _: {0}, raising=False)
        yield


@pytest.fixture
def no_charts(monkeypatch):
    """Leave the charts off a page, for a test of its words."""
    monkeypatch.setattr(page, "_chart_names", lambda _: [])
    monkeypatch.setattr(page, "shape_drawings", lambda _: [])


@pytest.fixture(scope="module")
def rough_charts():
    """Draw every chart, but fit no margins to it and draw each legend's swatch only once."""
    swatches, draw = {}, drawing._swatch

    def swatch(handle):
        if (key := (type(handle), handle.get_label())) not in swatches:
            swatches[key] = draw(handle)
        return swatches[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "get_layout_engine", lambda _: None)
        patch.setattr(drawing, "_swatch", swatch)
        yield
