import shutil

import numpy as np
import pytest

import rarecast
from tests.render.samples import AWKWARD, scaled_odds, table, true_probabilities

sync_api = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a report, and fail the test if the page complains or asks for anything."""
    trouble, path = [], tmp_path / "report.html"

    def open_page(report, **settings):
        report.save(path)
        page = browser.new_page(**settings)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(str(what)))
        page.on("request", lambda r: r.url == path.as_uri() or trouble.append(r.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert trouble == []


READ = """() => Object.fromEntries(
    [...document.querySelectorAll("[data-show], #cost")]
        .map(e => [e.dataset.show ?? e.id, e.textContent])
)"""
READ_EVERY_STOP = f"""slider => Array.from({{length: +slider.max + 1}}, (_, stop) => {{
    slider.value = stop;
    slider.dispatchEvent(new Event("input"));
    return ({READ})();
}})"""


def shown(page):
    return page.evaluate(READ)


def counts_in(text):
    return [int(text[cell].replace(",", "")) for cell in ("tp", "fp", "fn", "tn")]


def counts_on(page):
    return counts_in(shown(page))


def counts_at(threshold, y, p):
    flagged = p >= threshold
    return [int(cell.sum()) for cell in (flagged & y, flagged & ~y, ~flagged & y, ~flagged & ~y)]


@pytest.mark.parametrize(("rows", "centre"), [(2_000, -3.0), (200_000, -8.5)])
def test_the_slider_finds_the_counts_at_each_threshold(visit, rows, centre):
    y, p = true_probabilities(rows, centre)
    page = visit(rarecast.evaluate(y, p, threshold="cost_fp=2,cost_fn=50", n_resamples=0))
    assert counts_on(page) == counts_at(2 / 52, y, p)

    stops, recalls = page.eval_on_selector("#threshold", READ_EVERY_STOP), []
    for text in stops:
        tp, fp, fn, _ = expected = counts_at(float(text["exact"]), y, p)
        assert counts_in(text) == expected
        assert text["alerts"] == f"{tp + fp:,}"
        assert float(text["precision"][:-1]) == pytest.approx(100 * tp / (tp + fp), abs=0.051)
        assert float(text["recall"][:-1]) == pytest.approx(100 * tp / y.sum(), abs=0.051)
        cost = float(text["cost"].replace(",", ""))
        assert cost == pytest.approx((2 * fp + 50 * fn) / rows * 1000, rel=0.006)
        recalls.append(tp / y.sum())
    # Even at one event in 1,000, no key press skips much of the curve.
    assert (recalls[0], recalls[-1]) == pytest.approx((1, 0), abs=0.02)
    assert -0.03 < np.diff(recalls).min() <= np.diff(recalls).max() <= 0

    for key, stop in [("Home", 0), ("ArrowRight", 1), ("End", -1), ("ArrowLeft", -2)]:
        page.press("#threshold", key)
        assert shown(page) == stops[stop]
    page.click("#restore")
    assert counts_on(page) == counts_at(2 / 52, y, p)


def test_the_marker_starts_on_the_drawn_dot_and_moves(visit):
    page = visit(rarecast.evaluate(*true_probabilities(5000), threshold=0.1))

    def centre(chart, part):
        box = page.locator(f'[data-chart="{chart}"] {part}').first.bounding_box()
        return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])

    def offset(chart):
        return centre(chart, ".marker") - centre(chart, "svg use[style*='stroke: #ffffff']")

    for chart in ("precision_recall", "roc", "gain"):
        assert offset(chart) == pytest.approx([0, 0], abs=1)
    assert offset("thresholds")[0] == pytest.approx(0, abs=1.5)
    page.fill("#threshold", "20")
    right, down = offset("precision_recall")
    assert right > 50
    assert down > 10


def test_each_model_has_its_own_stops_and_its_name_stays_text(visit):
    y, p = true_probabilities(3000, -3.0)
    models = {name: scaled_odds(p, 1 + index) for index, name in enumerate(AWKWARD)}
    page = visit(rarecast.evaluate(y, models, threshold=0.2, by=np.resize(AWKWARD, len(y))))
    for index, scores in enumerate(models.values()):
        page.select_option("#model", index=index)
        assert counts_on(page) == counts_at(0.2, y, scores)
    assert page.inner_text("#chosen") == AWKWARD[-1]
    assert AWKWARD[1] in page.inner_text("#segments")
    assert page.locator("img").count() == 0


def test_costs_by_row_are_shown_only_where_they_are_known(visit):
    rule = "cost_fp=1,cost_fn=price"
    report = rarecast.train(table(), "y", learner="logistic", threshold=rule).report
    results, page = report.to_dict(), visit(report)
    total = next(cost["total"] for cost in results["costs"] if cost["policy"] == "rule")
    assert shown(page)["threshold"] == "by row"
    cost = float(page.inner_text("#cost").replace(",", ""))
    assert cost == pytest.approx(total / results["rows"] * 1000, rel=0.006)

    page.fill("#threshold", "0")
    assert page.inner_text("#cost") == "enter both costs"
    page.fill("#cost-fn", "7")
    assert page.inner_text("#cost") == f"{counts_on(page)[1] / results['rows'] * 1000:.0f}"


def test_without_scripts_on_a_phone_the_page_is_whole(visit):
    y, p = true_probabilities(5000)
    phone = {"width": 360, "height": 700}
    page = visit(rarecast.evaluate(y, p, threshold=0.1), java_script_enabled=False, viewport=phone)
    assert counts_on(page) == counts_at(0.1, y, p)
    assert page.locator("svg:visible").count() == 6
    assert page.locator("input:visible").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == phone["width"]


def test_a_regression_page_loads_quietly(visit):
    actual = np.random.default_rng(0).gamma(2, 50, 500)
    page = visit(rarecast.evaluate_regression(actual, actual + 3))
    assert "off by 3.00 on average" in page.inner_text("h1")
    assert page.locator("svg:visible").count() == 2
