import json

import pytest

import rarecast
from tests.synthetic import estimate

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples"),
]

BRIEF = {"num_iterations": 15, "learning_rate": 0.3}
# ROC AUC and log loss out of fold, on every row, as measured with that brief training.
MEASURED = {
    "bank_marketing": (0.801, 0.2831),
    "mammography": (0.953, 0.04142),
    "ozone_1h": (0.913, 0.08719),
    "car_claims": (0.662, 0.2382),
    "motorcycle_claims": (0.785, 0.05175),
    "belgian_bodily_injury": (0.647, 0.09459),
    "french_motor_fire": (0.746, 0.01129),
    "french_pricing_2016": (0.711, 0.1815),
    "flights_cancelled": (0.879, 0.08025),
    "stroke": (0.849, 0.1542),
    "polish_bankruptcy": (0.984, 0.03501),
    "vehicle_claim_fraud": (0.836, 0.1768),
    "sales_fraud": (0.991, 0.05215),
    "caravan": (0.771, 0.199),
    "lending_club": (0.757, 0.1843),
    "amazon_access": (0.789, 0.1807),
    "give_me_some_credit": (0.865, 0.1777),
    "car_auction_kick": (0.772, 0.2939),
    "taiwan_bankruptcy": (0.945, 0.08332),
}
# The scored rows are those of training. Where the trees all but separate the classes, they rate the
# events that they know above new ones, so the probabilities add up to more than the events.
OVERRATED = {"polish_bankruptcy": 1.087}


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
    assert probability.sum() / entry["positives"] == pytest.approx(OVERRATED.get(name, 1), abs=0.08)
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
    with pytest.raises(rarecast.DataError, match=r"claimcst0.* gives the answer away") as refusal:
        rarecast.train(path, "clm", learner="logistic", **options)
    assert refusal.value.code == "leakage"
    with pytest.raises(rarecast.DataError, match="claimcst0"):
        rarecast.train(path, "clm", threshold="cost_fp=5,cost_fn=claimcst0", **options)
