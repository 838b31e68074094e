"""The classic under-sampling experiment, on a synthetic table with 10% events.

Run `python examples/undersampling.py`. It prints what under-sampling does to a model and what the
correction restores, then three common mistakes, and writes the figure undersampling.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import rarecast
from rarecast import metrics

LEARNERS = ["logistic", "lightgbm"]
METRICS = ["precision", "recall", "f1", "mean_probability", "log_loss"]


def tables():
    """Return the training rows and the test rows."""
    x, y = make_classification(100_000, 5, weights=[0.9, 0.1], random_state=42)
    x_train, x_test, y_train, y_test = train_test_split(x, y, test_size=0.2, random_state=42)
    return (
        pl.DataFrame(x_train).with_columns(y=y_train),
        pl.DataFrame(x_test).with_columns(y=y_test),
    )


def compare_strategies(train, test):
    """Return a report for each learner, with every strategy cut at 0.5."""
    return {
        learner: rarecast.compare(train, "y", test=test, learner=learner, threshold=0.5)
        for learner in LEARNERS
    }


def summary(report):
    """Return a row for each strategy."""
    wide = report.metrics.pivot("metric", index="model", values="estimate")
    return wide.select("model", *METRICS)


def draw(reports, path):
    """Draw the calibration curves above, and the histograms of the probabilities below."""
    figure = plt.figure(figsize=(13, 10), layout="constrained")
    for (learner, report), column in zip(reports.items(), figure.subfigures(1, 2), strict=True):
        above, below = column.subplots(2)
        report.plot("reliability", ax=above)
        report.plot("histogram", ax=below)
        column.suptitle(learner)
    figure.savefig(path, dpi=110)
    plt.close(figure)


def default_model(train, test):
    """Return the log loss and mean probability of `train` left to itself."""
    probability = rarecast.train(train, "y", test_size=0).predict_proba(test)[:, 1]
    return {
        "log loss": metrics.log_loss(test["y"], probability),
        "mean probability": probability.mean(),
        "training event rate": train["y"].mean(),
        "test event rate": test["y"].mean(),
    }


def mistakes(train, test):
    """Under-sample a scikit-learn model by hand, and do each step the right and the wrong way."""
    x, y = train.drop("y").to_numpy(), train["y"].to_numpy()
    x_test, y_test = test.drop("y").to_numpy(), test["y"].to_numpy()
    folds = rarecast.UnderBaggingKFold(1, random_state=0)
    bag = np.concatenate(next(folds.split(x, y)))
    whole = LogisticRegression().fit(x, y).predict_proba(x_test)[:, 1]
    sampled = LogisticRegression().fit(x[bag], y[bag]).predict_proba(x_test)[:, 1]

    def corrected_mean(rate):
        return rarecast.correct_undersampling(sampled, negative_keep_rate=rate).mean()

    right, wrong = folds.negative_keep_rate_, np.sum(y[bag] == 0) / len(y)
    near_half = np.abs(sampled - 0.5) < 0.05
    return {
        "keep rate, of non-events": right,
        "keep rate, of all rows": wrong,
        "corrected mean, right rate": corrected_mean(right),
        "corrected mean, wrong rate": corrected_mean(wrong),
        "AUC of labels, all rows": metrics.balanced_accuracy(y_test, whole >= 0.5),
        "AUC of labels, under-sampled": metrics.balanced_accuracy(y_test, sampled >= 0.5),
        "AUC of scores, all rows": metrics.roc_auc(y_test, whole),
        "AUC of scores, under-sampled": metrics.roc_auc(y_test, sampled),
        "predicted, near 0.5": sampled[near_half].mean(),
        "observed, on those rows": y_test[near_half].mean(),
    }


def main():
    train, test = tables()
    reports = compare_strategies(train, test)
    with pl.Config(
        float_precision=4, tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True
    ):
        for learner, report in reports.items():
            print(f"{learner}, at threshold 0.5\n{summary(report)}\n")
    for title, figures in [
        ("The default model", default_model(train, test)),
        ("Three mistakes", mistakes(train, test)),
    ]:
        print(title, *(f"  {name:30}{value:.4f}" for name, value in figures.items()), sep="\n")
    draw(reports, "undersampling.png")


if __name__ == "__main__":
    main()
