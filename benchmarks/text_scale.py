"""Peak memory of training on a million synthetic messages, and scoring beside scikit-learn.

    python benchmarks/text_scale.py [--rows 1000000]

A message has about 20 words from a Zipf law over 50,000, and 5% are events. Both sides score the
same messages in memory, on one thread. The recipe is fitted on 100,000 of them.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import polars as pl
from scale import measure
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

import rarecast

VOCABULARY, PART_ROWS = 50_000, 100_000


def messages(rows, seed):
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    letters = np.array([*"abcdefghijklmnopqrstuvwxyz"])
    words = pl.Series("".join(fixed.choice(letters, n)) for n in fixed.integers(2, 10, VOCABULARY))
    effect = fixed.normal(size=VOCABULARY) * (fixed.random(VOCABULARY) < 0.2)
    chance = 1 / np.arange(3, VOCABULARY + 3)
    row = np.repeat(np.arange(rows), 3 + random.poisson(17, rows))
    word = random.choice(VOCABULARY, len(row), p=chance / chance.sum())
    risk = np.bincount(row, effect[word]) + random.logistic(size=rows)
    table = pl.DataFrame({"row": row, "message": words.gather(word)})
    table = table.group_by("row", maintain_order=True).agg(pl.col("message").str.join(" "))
    return table.select("message", spam=risk > np.quantile(risk, 0.95))


def timed(score, texts):
    start = perf_counter()
    return score(texts)[:, 1], perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parts = range(parser.parse_args().rows // PART_ROWS)
    with TemporaryDirectory() as name:
        table, path = Path(name, "messages.csv"), Path(name, "model")
        with table.open("wb") as file:
            for part in parts:
                messages(PART_ROWS, part).write_csv(file, include_header=not part)
        seconds, peak = measure("train", table, "--target", "spam", "-o", path)
        print(f"Training: {seconds:.0f} s, {peak:.2f} GiB; the file has {path.stat().st_size:,} B")
        model = rarecast.load(path)

    some, new = messages(PART_ROWS, 0), pl.concat(messages(PART_ROWS, 1000 + k) for k in parts)
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    recipe = make_pipeline(vectorizer, LogisticRegression(C=3, max_iter=1000))
    recipe.fit(some["message"], some["spam"])
    model.predict_proba(new[:10])  # loads the kernels
    ours = timed(lambda rows: model.predict_proba(rows, n_jobs=1), new)
    theirs = timed(recipe.predict_proba, new["message"].to_list())
    for label, (probability, seconds) in {"rarecast": ours, "scikit-learn": theirs}.items():
        print(
            f"Scoring, {label}: {seconds:.1f} s, log loss {log_loss(new['spam'], probability):.4f}"
        )
    print(f"Ratio: {theirs[1] / ours[1]:.1f} times as fast")


if __name__ == "__main__":
    main()
