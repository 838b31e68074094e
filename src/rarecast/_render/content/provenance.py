"""Provenance in words: the ``origin`` of a report."""

from rarecast._evaluation.results import Evidence, Provenance, Training

_MAX_NAMES = 40
_SAMPLING = {
    "none": "none: every row is used",
    "uniform": "every event, and {:.3g}% of the non-events at random, corrected bag by bag",
    "guided": "every event, and {:.3g}% of the non-events, mostly hard ones, corrected row by row",
}
_SHAPES = {
    "level": "a shift of the base rate",
    "sigmoid": "a sigmoid",
    "beta": "a beta curve",
}


def origin_of(evidence: Evidence) -> dict[str, str]:
    """Say how the figures, and the model behind them, were made."""
    provenance, training = evidence.provenance, evidence.provenance.training
    names = {"data": provenance.data, "target": provenance.target}
    origin = dict(provenance.text) or {key: name for key, name in names.items() if name is not None}
    if training:
        origin |= _data_and_split(provenance, training)
    if provenance.test_table is not None:
        origin["test"] = f"{provenance.test_table}: {evidence.rows:,} rows"
    if training:
        # `compare` records its default strategy.
        prefix = "default_" if evidence.contrast.fit_seconds else ""
        origin |= {prefix + key: text for key, text in _choices(training).items()}
    if provenance.negative_keep_rate is not None:
        origin["correction"] = f"for a keep rate of {provenance.negative_keep_rate:g}"
    if provenance.retunings:
        history = filter(None, [origin.get("retuned"), *map(str, provenance.retunings)])
        origin["calibration"] = provenance.retunings[-1].calibration
        origin["retuned"] = ", then ".join(history)
    return origin


def _data_and_split(provenance: Provenance, training: Training) -> dict[str, str]:
    which = "drawn at random" if training.time is None else f'the latest by "{training.time}"'
    parts = [f"{training.test_rows:,} test rows, {which}" if training.test_rows else "no test rows"]
    direction = ", forward in time" if training.forward else ""
    parts.append(f"{training.folds} validation folds{direction}")
    if training.group is not None:
        parts.append(f'each "{training.group}" kept on one side')
    if training.label_delay not in (None, "0"):
        parts.append(f"a gap of {training.label_delay} before each, for the label delay")
    if training.refitted:
        parts.append("the saved model was then refitted with the test rows")
    size = f"{training.rows:,} labelled rows, {training.inputs:,} columns used"
    return {
        "data": f"{provenance.data}: {size}",
        **({} if training.weight is None else {"weights": training.weight}),
        "split": "; ".join(parts),
        "seed": str(training.seed),
        "versions": ", ".join(f"{name} {version}" for name, version in training.versions.items()),
    }


def _choices(training: Training) -> dict[str, str]:
    derived, shape = training.derived_features, _SHAPES[training.calibration_shape]
    is_auto = training.calibration == "auto"
    return {
        "learner": _learners(training.learners),
        "sampling": _SAMPLING[training.sampling].format(100 * training.keep_rate),
        "bags": str(training.bags),
        **(
            {"history": _history(training)}
            if training.entities or training.history_features
            else {}
        ),
        **({"derived_features": _first_few(derived)} if derived else {}),
        "calibration": f"auto, which chose {shape}" if is_auto else training.calibration,
    }


def _first_few(names: tuple[str, ...]) -> str:
    rest = len(names) - _MAX_NAMES
    return "; ".join(names[:_MAX_NAMES]) + (f"; and {rest} more" if rest > 0 else "")


def _history(training: Training) -> str:
    entities = " and ".join(f'"{name}"' for name in training.entities)
    return "; ".join(training.history_features) or f"nothing from {entities} helped"


def _learners(weights: dict[str, float]) -> str:
    if len(weights) == 1:
        return next(iter(weights))
    kept = {name: weight for name, weight in weights.items() if weight}
    blend = ", ".join(
        f"{name} ({weight / sum(kept.values()):.0%})" for name, weight in kept.items()
    )
    dropped = ", ".join(name for name in weights if name not in kept)
    return f"a blend of {blend}; tried and dropped: {dropped}" if dropped else f"a blend of {blend}"
