import matplotlib.image
import pytest

from examples import undersampling

pytestmark = pytest.mark.usefixtures("few_resamples")

# Precision, recall, F1, mean probability and log loss from scikit-learn and LightGBM used directly.
CLASSIC = [
    ("logistic", "all rows", (0.796, 0.520, 0.629, 0.1031, 0.1821)),
    ("logistic", "under-sampled", (0.403, 0.836, 0.544, 0.2734, 0.3375)),
    ("logistic", "corrected", (0.795, 0.497, 0.612, 0.1007, 0.1830)),
    ("lightgbm", "all rows", (0.843, 0.520, 0.643, 0.1030, 0.1702)),
    ("lightgbm", "under-bagged", (0.394, 0.859, 0.540, 0.2678, 0.3188)),
    ("lightgbm", "corrected", (0.857, 0.511, 0.640, 0.1019, 0.1710)),
]
# Two standard errors on 2,093 test events; more for precision, which the draw of the bags alone
# moves over a range of 0.025.
NOISE = (0.03, 0.022, 0.018, 0.004, 0.008)


@pytest.fixture(scope="module")
def tables():
    return undersampling.tables()


@pytest.fixture(scope="module")
def reports(tables):
    return undersampling.compare_strategies(*tables)


def test_the_recipes_give_the_classic_figures_and_a_picture(reports, tmp_path):
    for learner, recipe, expected in CLASSIC:
        found = {name: rest for name, *rest in undersampling.summary(reports[learner]).rows()}
        near = [pytest.approx(e, abs=n) for e, n in zip(expected, NOISE, strict=True)]
        assert found[recipe] == near, (learner, recipe)
    undersampling.draw(reports, tmp_path / "figure.png")
    assert matplotlib.image.imread(tmp_path / "figure.png").std() > 0.05


def test_the_default_model_matches_lightgbm_on_all_rows(tables):
    found = undersampling.default_model(*tables)
    assert found["test event rate"] == 0.10465
    assert found["log loss"] <= 0.1702
    assert found["mean probability"] == pytest.approx(0.1035, abs=0.002)


def test_the_three_mistakes_show(tables):
    found = undersampling.mistakes(*tables)
    assert found["corrected mean, right rate"] == pytest.approx(0.1007, abs=0.002)
    assert found["corrected mean, wrong rate"] == pytest.approx(0.0952, abs=0.002)
    assert found["AUC of labels, all rows"] == pytest.approx(0.75, abs=0.01)
    assert found["AUC of labels, under-sampled"] == pytest.approx(0.85, abs=0.01)
    assert found["AUC of scores, all rows"] == pytest.approx(0.92, abs=0.01)
    assert found["AUC of scores, under-sampled"] == pytest.approx(0.92, abs=0.01)
    assert found["observed, on those rows"] < found["predicted, near 0.5"] / 4
