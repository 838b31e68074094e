import json
import re
import shlex

import numpy as np
import polars as pl
import pytest

import rarecast
from tests.render.samples import (
    AWKWARD,
    LONG,
    LONG_JAPANESE,
    altered,
    scaled_odds,
    table,
    true_probabilities,
)
from tests.seams import main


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


def test_reset_restores_the_costs_and_a_long_cost_fits_its_box(visit):
    page = visit(rarecast.evaluate(*true_probabilities(2000), threshold="cost_fp=2,cost_fn=50"))
    first = shown(page)["cost"]
    page.fill("#cost-fn", "12345678.5")
    assert page.eval_on_selector("#cost-fn", "box => box.scrollWidth <= box.clientWidth")
    page.click("#restore")
    assert (page.input_value("#cost-fn"), shown(page)["cost"]) == ("50", first)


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

    page.fill("#cost-fp", "3")
    assert page.inner_text("#cost") == "enter both costs"
    page.fill("#cost-fp", "1")
    assert float(page.inner_text("#cost").replace(",", "")) == cost

    page.fill("#threshold", "0")
    assert page.inner_text("#cost") == "enter both costs"
    page.fill("#cost-fn", "7")
    assert page.inner_text("#cost") == f"{counts_on(page)[1] / results['rows'] * 1000:.0f}"


def test_without_scripts_on_a_phone_the_page_is_whole(visit):
    y, p = true_probabilities(5000)
    phone = {"width": 360, "height": 700}
    page = visit(rarecast.evaluate(y, p, threshold=0.1), java_script_enabled=False, viewport=phone)
    assert counts_on(page) == counts_at(0.1, y, p)
    assert page.locator(".chart svg:visible").count() == 7
    assert page.locator("input:visible").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == phone["width"]


def test_a_regression_page_loads_quietly(visit):
    actual = np.random.default_rng(0).gamma(2, 50, 500)
    page = visit(rarecast.evaluate_regression(actual, actual + 3))
    assert "off by 3.00 on average" in page.inner_text("h1")
    assert page.locator(".chart svg:visible").count() == 2


def test_the_cost_belongs_to_the_boxes_or_is_not_shown(visit):
    y, p = true_probabilities(1000, -3.0)
    page = visit(rarecast.evaluate(y, p, threshold="cost_fp=2,cost_fn=30", n_resamples=0))
    _, fp, fn, _ = counts_on(page)
    for false_alarm, miss, expected in [
        ("", "900", "enter both costs"),
        ("-4", "900", "enter costs of 0 or more"),
        ("0", "900", f"{900 * fn:,}"),
        ("3", "40", f"{3 * fp + 40 * fn:,}"),
    ]:
        page.fill("#cost-fp", false_alarm)
        page.fill("#cost-fn", miss)
        assert page.inner_text("#cost") == expected


@pytest.fixture(scope="module")
def two_models():
    y, p = true_probabilities(1000, -3.0)
    models = {"plain": p, "rough": p.round(1)}
    return rarecast.evaluate(y, models, threshold="cost_fp=2,cost_fn=30", n_resamples=0)


def move_everything(page):
    page.select_option("#model", "rough")
    page.fill("#threshold", "3")
    page.fill("#cost-fp", "7")
    page.fill("#cost-fn", "11")


def test_after_going_back_the_figures_agree_with_the_controls(visit, two_models):
    page = visit(two_models)
    move_everything(page)
    page.goto("about:blank")
    page.go_back()
    on_return = shown(page)
    page.dispatch_event("#threshold", "input")
    assert shown(page) == on_return
    assert page.inner_text("#chosen") == page.input_value("#model")


def test_print_shows_the_reports_own_threshold_and_no_controls(visit, two_models):
    page = visit(two_models)
    own = page.inner_text(".on-screen .confusion"), page.inner_text(".on-screen .readout")
    move_everything(page)
    page.emulate_media(media="print")
    assert (page.inner_text(".confusion:visible"), page.inner_text(".readout:visible")) == own
    assert page.locator(":is(input, .marker, .offer):visible").count() == 0

    page = visit(rarecast.evaluate(*true_probabilities(1000, -3.0), n_resamples=0))
    page.emulate_media(media="print")
    assert "cost" not in page.inner_text("#decision").lower()


def offered(page):
    return page.locator(".offer:visible code").all_inner_texts()


def test_the_commands_for_a_saved_model_give_the_counts_on_the_slider(
    visit, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    earlier, later = table(4000).rename({"y": "went bad"}).iter_slices(2000)
    model = rarecast.train(earlier, "went bad", learner="logistic")
    files = {"model_file": "-Ann's $model.rarecast", "data_file": "next month.csv"}
    model.save(files["model_file"])
    later.write_csv(files["data_file"])
    page = visit(altered(model.evaluate(files["data_file"]), subject="model", **files))
    assert files["model_file"] in page.inner_text(".subject")

    page.fill("#threshold", "40")
    retuning, judging = (shlex.split(command)[1:] for command in offered(page))
    assert main(retuning) == 0
    capsys.readouterr()
    assert main([*judging, "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    again = {each["metric"]: each["estimate"] for each in results["metrics"]}
    assert [again[cell] for cell in ("tp", "fp", "fn", "tn")] == counts_on(page)

    page = visit(altered(model.report, subject="own report"))
    page.fill("#threshold", "40")
    assert offered(page) == [f"rarecast retune MODEL --threshold {shown(page)['exact']} -o NEW"]


@pytest.mark.parametrize("has_test_table", [False, True])
def test_compare_offers_a_threshold_only_for_the_model_that_train_gives(visit, has_test_table):
    rows, test = table(4000).iter_slices(2000)
    page = visit(
        rarecast.compare(rows, "y", learner="logistic", test=test if has_test_table else None)
    )
    page.fill("#threshold", "40")
    size, exact = 0 if has_test_table else 0.2, shown(page)["exact"]
    flags = f"--learner=logistic --test-size={size} --no-refit --threshold {exact}"
    assert offered(page) == [f"rarecast train DATA --target y {flags} -o NEW"]

    page.select_option("#model", "corrected")
    page.fill("#threshold", "40")
    assert offered(page) == []
    assert "only for comparison" in page.inner_text("#adopt")


def test_scores_are_offered_no_retuning_and_labels_no_threshold(visit):
    y, p = true_probabilities(1000, -3.0)
    models = {"points": 500 + 40 * np.log(p), "risk": p, "rule": p > 0.2}
    page = visit(rarecast.evaluate(y, models, threshold="f1", n_resamples=0))
    for model, is_drawn in [("risk", True), ("points", False)]:
        page.select_option("#model", model)
        assert page.is_visible('[data-chart="net_benefit"] .marker') == is_drawn
    page.fill("#threshold", "40")
    assert offered(page) == [exact := shown(page)["exact"], f"threshold={exact}"]
    page.select_option("#model", "rule")
    page.fill("#threshold", "0")
    assert offered(page) == []


@pytest.mark.parametrize("names", [LONG, LONG_JAPANESE], ids=["Latin", "Japanese"])
def test_long_names_are_whole_and_squeeze_nothing(visit, names):
    y, p = true_probabilities(1500, -3.0)
    models = {name: scaled_odds(p, 1 + index) for index, name in enumerate(names)}
    by = pl.Series("sales area", np.resize(names, len(y)))
    page = visit(rarecast.evaluate(y, models, by=by, threshold=0.2, n_resamples=0))
    assert page.inner_text("#segments h2") == 'Segments by "sales area"'
    for figure in page.locator("figure").all():
        assert figure.locator(".legend span").all_inner_texts()[:3] == names
    chart = page.locator('[data-chart="reliability"]')
    assert "".join(names) in re.sub(r"\s", "", chart.text_content())

    for width, media in [(1100, "screen"), (390, "screen"), (320, "screen"), (720, "print")]:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        overflowing = "parts => parts.filter(e => e.scrollWidth > e.clientWidth).length"
        assert page.eval_on_selector_all("html, .scroll, .legend", overflowing) == 0
        plot = chart.locator("svg > g > g > g > path").first.bounding_box()
        assert plot["width"] > 0.75 * chart.bounding_box()["width"]
        if media == "screen":
            size = page.eval_on_selector(".legend span", "e => getComputedStyle(e).fontSize")
            assert float(size.removesuffix("px")) >= 12


BROKEN_WORDS = r"""part => {
    const texts = document.createTreeWalker(part, NodeFilter.SHOW_TEXT), broken = [];
    while (texts.nextNode()) {
        for (const word of texts.currentNode.data.matchAll(/\d{4}-\d\d-\d\d|[A-Za-z]+/g)) {
            const range = document.createRange();
            range.setStart(texts.currentNode, word.index);
            range.setEnd(texts.currentNode, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(word[0]);
        }
    }
    return broken;
}"""


def test_lines_break_between_the_words_of_a_name_and_not_in_a_date_or_the_recipe(visit):
    name = "RevolvingUtilizationOfUnsecuredLines"
    periods = [f"{'from the start of '[:n]} 2024-03-01 to 2024-03-31" for n in (4, 8, 14, 17)]
    rows = table().rename({"amount": name}).with_columns(period=np.resize(periods, 3000))
    model = rarecast.train(rows, "y", learner="additive", by="period", monotone={name: 1})
    page = visit(model.report)
    for width, media in [(1100, "screen"), (390, "screen"), (320, "screen"), (720, "print")]:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        for part in ("#constraints", "#segments", "#recipe"):
            assert page.eval_on_selector(part, BROKEN_WORDS) == []
    assert page.inner_text("#constraints th") == name


def test_a_monitoring_page_shows_when_and_keeps_names_as_text(visit):
    name, random = AWKWARD[1], np.random.default_rng(0)
    x, noise = random.logistic(size=(2, 9000))
    rows = pl.DataFrame({name: x, "y": x + noise > 3, AWKWARD[0]: np.arange(9000) // 1000})
    model = rarecast.train(rows[:3000, :2], "y", learner="logistic", threshold="min_recall=0.5")
    later = rows[3000:].with_columns(
        pl.Series(name, np.where(np.arange(6000) < 4000, x[3000:], np.nan))
    )
    page = visit(model.monitor(later, time=AWKWARD[0]), viewport={"width": 390, "height": 800})
    assert f'since {AWKWARD[0]} 7, "{name}" has looked broken' in page.inner_text("h1")
    feed = page.locator("#timeline dd").first.locator("span")
    assert [cell.get_attribute("class") for cell in feed.all()] == ["steady"] * 4 + ["changed"] * 2
    assert page.locator("#periods svg[viewBox='0 0 360 194.4']").count() == 5
    assert "What they cannot see" in page.inner_text("#assumptions")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
