import json

import pytest

import rarecast
from tests.synthetic import estimate

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples"),
]

BRIEF = {"num_iterations": 15, "learning_rate": 0.3}
# ROC AUC and log loss on the test rows, as measured with that brief training.
MEASURED = {
    "bank_marketing": (0.804, 0.2781),
    "mammography": (0.919, 0.04801),
    "ozone_1h": (0.924, 0.08328),
    "car_claims": (0.672, 0.237),
    "motorcycle_claims": (0.790, 0.0515),
    "belgian_bodily_injury": (0.652, 0.09419),
    "french_motor_fire": (0.778, 0.01121),
    "french_pricing_2016": (0.703, 0.1821),
    "flights_cancelled": (0.882, 0.07952),
    "stroke": (0.848, 0.1509),
    "polish_bankruptcy": (0.997, 0.02357),
    "vehicle_claim_fraud": (0.829, 0.1785),
    "sales_fraud": (0.993, 0.05377),
    "caravan": (0.777, 0.1928),
    "lending_club": (0.752, 0.1816),
    "amazon_access": (0.819, 0.171),
    "give_me_some_credit": (0.866, 0.1774),
    "car_auction_kick": (0.772, 0.2946),
    "taiwan_bankruptcy": (0.954, 0.07903),
}


@pytest.mark.parametrize("name", MEASURED)
def test_every_real_table_reaches_its_figures_saves_and_scores(shared, tmp_path, name):
    index = json.loads((shared / "tables" / "index.json").read_text())
    [entry] = [each for each in index if each["name"] == name]
    path = shared / "tables" / entry["file"]
    # In amazon_access the rare label is 0, which no convention takes for the event.
    event = {"pos_label": 0} if entry["positive_label"] == 0 else {}
    model = rarecast.train(
        path, entry["target"], ignore=entry["drop"], learner_params=BRIEF, **event
    )
    model.save(tmp_path / "model")
    probability = rarecast.load(tmp_path / "model").predict_proba(path)[:, 1]
    assert model.classes[1] == entry["positive_label"]
    assert len(probability) == entry["rows"]
    assert probability.sum() == pytest.approx(entry["positives"], rel=0.08)
    roc_auc, log_loss = MEASURED[name]
    assert estimate(model.report, "roc_auc") == pytest.approx(roc_auc, abs=0.015)
    assert estimate(model.report, "log_loss") < 1.03 * log_loss


def test_bank_marketing_as_its_publisher_saved_it(shared):
    path = shared / "tables" / "bank_marketing.original.csv"
    model = rarecast.train(path, "y", ignore="duration", learner_params=BRIEF)
    assert estimate(model.report, "roc_auc") > 0.78
    assert model.predict_proba(path)[:, 1].sum() == pytest.approx(5289, rel=0.03)


def test_the_claim_cost_is_a_leak_and_no_cost_to_decide_by(shared):
    path, options = shared / "tables" / "car_claims.csv.gz", {"ignore": "numclaims"}
    with pytest.raises(rarecast.DataError, match=r"claimcst0.* gives the answer away"):
        rarecast.train(path, "clm", learner="logistic", **options)
    with pytest.raises(rarecast.DataError, match="claimcst0"):
        rarecast.train(path, "clm", threshold="cost_fp=5,cost_fn=claimcst0", **options)
