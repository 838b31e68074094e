"""A trained model: scoring with it, checking it, retuning it and saving it."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rarecast._core.arrays import Floats
from rarecast._core.errors import UsageError
from rarecast._core.finding import warn_of
from rarecast._core.label import Label
from rarecast._core.runner import Threads, thread_count
from rarecast._findings.refusals import Allow
from rarecast._model.artifact import Artifact
from rarecast._render.progress import progress_display
from rarecast._scoring.inputs import as_tables
from rarecast._storage import manifest
from rarecast._storage.archive import load_model, save_model
from rarecast._storage.pickles import (
    from_first_release,
    model_from_state,
    model_state,
    pickled_by_public_name,
)
from rarecast._tables.names import column_name
from rarecast._thresholds.rules import ThresholdRule
from rarecast._workflows.effects import column_effects
from rarecast._workflows.predict import contributions, flags, probabilities, score_file, score_table

if TYPE_CHECKING:
    from rarecast._api.report import Report

Related = Mapping[str, Any] | None


@pickled_by_public_name
class Model:
    """Probabilities and decisions for new rows, with the evidence for both.

    `train`, `load` and `from_lightgbm` make one. It never changes, so threads may share it, and
    it pickles.

    Every ``data`` is a file or a folder, a list of those, a `scan_table`, a Polars, pandas or Arrow
    frame, a dict of one record, a list of those, or a 2-D array in the order of `features`.
    Columns are found by name and others are ignored. Unseen categories, and values that are
    missing for the first time, are scored as unknown and counted in a `DataWarning`. A row with an
    unreadable cell has no score: tables and files give it nulls, and the other methods raise.
    Every ``n_jobs`` is a number of threads, or None for all cores; it never changes a result.
    Every ``allow`` lists the codes of refusals to overrule, such as ``["history-short"]``.

    A model with features of ``entities`` needs ``history``: their earlier rows, in any form
    that ``data`` takes, with labels where they are known. Rows of ``data`` are history for its
    later rows too, and a row that is in both counts once. A model that kept related tables needs
    ``related``: a dict of them by the names of training, each in any form that ``data`` takes.

    Examples
    --------
    >>> import numpy as np, polars as pl, rarecast
    >>> rng = np.random.default_rng(0)
    >>> amount = rng.normal(size=3000)
    >>> rows = pl.DataFrame({"amount": amount, "fraud": amount + rng.normal(size=3000) > 2.3})
    >>> model = rarecast.train(rows, "fraud", learner="logistic")
    >>> model.predict([{"amount": -1.0}, {"amount": 3.0}]).tolist()
    [False, True]
    >>> model.predict_table(rows, top=20)["prediction"].sum()
    20
    >>> model.retune(threshold=0.25).save("fraud.rarecast")
    >>> rarecast.load("fraud.rarecast").threshold
    0.25
    """

    def __init__(self, artifact: Artifact) -> None:
        if isinstance(artifact, manifest.Trained):  # as the first release's pickles give it
            artifact = from_first_release(artifact)
        if not isinstance(artifact, Artifact):
            raise UsageError("A Model comes from rarecast.train, load or from_lightgbm.")
        self._artifact, self._model = artifact, artifact.model

    @property
    def threshold(self) -> float | None:
        """The probability from which a row is flagged; None for a queue, actions or row costs."""
        return self._model.decision.threshold

    @property
    def threshold_rule(self) -> str:
        """The rule that the threshold follows."""
        return self._model.decision.rule

    @property
    def classes(self) -> tuple[Label, Label]:
        """The labels of a non-event and of an event, as in the training data."""
        classes = self._model.classes
        return classes.negative, classes.positive

    @property
    def features(self) -> list[str]:
        """The columns that the model reads, in the order that an array must have."""
        return [column.name for column in self._model.given_columns]

    @property
    def report(self) -> "Report":
        """How the model did on rows that it was not fitted on."""
        from rarecast._api.report import Report

        if self._artifact.evidence is None:
            raise AttributeError(
                "This model has no report, as it has not been evaluated on labelled rows under its "
                "rule. Call model.evaluate(data) for one."
            )
        return Report(self._artifact.evidence)

    @property
    def recipe(self) -> dict[str, Any]:
        """How the model was made, as JSON values: ``options``, ``target``, ``data``, ``versions``.

        ``train(data, recipe["target"], **recipe["options"])`` makes it again, as it was before any
        ``recipe["data"]["retunings"]``; open ``data`` with the keywords of `scan_table` that are in
        ``recipe["data"]["reading"]``. What a model did not record is absent, or None.
        """
        from rarecast._render.recipe import recipe_dict

        return recipe_dict(self._artifact.record.provenance)

    def predict_proba(
        self,
        data: object,
        *,
        history: object = None,
        related: Related = None,
        allow: Allow = (),
        n_jobs: int | None = None,
    ) -> Floats:
        """Return two columns: the probability of no event, and of the event."""
        probability, findings = probabilities(self._model, data, history, related, allow, n_jobs)
        warn_of(findings)
        both = np.empty((len(probability), 2))
        both[:, 0], both[:, 1] = 1 - probability, probability
        return both

    def predict(
        self,
        data: object,
        *,
        history: object = None,
        related: Related = None,
        allow: Allow = (),
        n_jobs: int | None = None,
    ) -> NDArray[Any]:
        """Return each row's label: the event's where the row is flagged."""
        flagged, findings = flags(self._model, data, history, related, allow, n_jobs)
        warn_of(findings)
        return np.array(self.classes).take(flagged)

    def predict_table(
        self,
        data: object,
        *,
        history: object = None,
        related: Related = None,
        keep: str | Sequence[str] = (),
        top: int | None = None,
        reasons: int = 0,
        adverse: bool = False,
        allow: Allow = (),
        n_jobs: int | None = None,
    ) -> pl.DataFrame:
        """Score rows in their order, and warn if they have drifted from the training data.

        Parameters
        ----------
        data : path, frame, records or array
            The rows.
        history : path, frame, records or array, optional
            Their entities' earlier rows.
        keep : column names
            Columns to copy to the output, such as an identifier.
        top : int, optional
            Flag exactly this many rows, whatever the threshold: those of highest probability, and
            among equals the earliest. The others stay in the output. It replaces a queue rule.
        reasons : int
            How many of each row's strongest columns to give.
        adverse : bool
            Rank the reasons by `contributions`, and give only columns that raise the row's risk;
            null where there are fewer.
        n_jobs : int, optional
            Threads; by default all cores.

        Returns
        -------
        polars.DataFrame
            The kept columns, ``probability`` and ``prediction``; then ``reason_1`` (a column's
            name), ``reason_1_value``, ``reason_1_effect`` (on the log-odds), and so on. Under a
            queue rule ``rank`` follows ``prediction``: the row's place in its period, from 1, or
            null where a riskier row stands for its entity. Under a rule with actions, ``action``
            follows it. A row that cannot be scored is null, and one that lacks its cost or its
            period has only its probability. With an exposure, ``rate`` follows ``prediction``: the
            expected events for each unit of it.
        """
        frame, findings = score_table(
            self._model, data, history, related, keep, top, reasons, adverse, allow, n_jobs
        )
        warn_of(findings)
        return frame

    def predict_file(
        self,
        data: object,
        out: str | os.PathLike[str],
        *,
        history: object = None,
        related: Related = None,
        keep: str | Sequence[str] = (),
        top: int | None = None,
        reasons: int = 0,
        adverse: bool = False,
        allow: Allow = (),
        client: object = None,
        n_jobs: int | None = None,
    ) -> None:
        """Write what `predict_table` returns, a batch at a time, so that any size fits in memory.

        ``out`` is written atomically, as CSV, TSV, Parquet or JSON Lines by its suffix. With a
        Dask ``client`` it is a folder, with a part for each part of the input; after an
        interruption, the same call finishes the job.
        """
        with progress_display("auto") as show:
            findings = score_file(
                self._model,
                data,
                out,
                history=history,
                related=related,
                keep=keep,
                top=top,
                reasons=reasons,
                adverse=adverse,
                allow=allow,
                client=client,
                n_jobs=n_jobs,
                progress=show,
            )
        warn_of(findings)

    def contributions(
        self,
        data: object,
        *,
        history: object = None,
        related: Related = None,
        allow: Allow = (),
        n_jobs: int | None = None,
    ) -> pl.DataFrame:
        """Return what each column adds to each row's log-odds: TreeSHAP, and additive terms.

        There is a column for each of `features`, for what related tables add, and then
        ``baseline``. A row adds up to the log-odds of its probability from `predict_proba`, so a
        positive value raises the risk.

        Examples
        --------
        >>> import numpy as np, polars as pl, rarecast
        >>> debt, age, noise = np.random.default_rng(0).logistic(size=(3, 2000))
        >>> rows = pl.DataFrame({"debt": debt, "age": age, "late": debt - age + noise > 5})
        >>> model = rarecast.train(rows, "late", learner="logistic")
        >>> [row] = model.contributions({"debt": 3.0, "age": 1.0}).to_dicts()
        >>> list(row), row["debt"] > 0 > row["age"]
        (['debt', 'age', 'baseline'], True)
        """
        frame, findings = contributions(self._model, data, history, related, allow, n_jobs)
        warn_of(findings)
        return frame

    def effects(self, column: str) -> pl.DataFrame:
        """Return what a column does to the log-odds, at some of its values.

        With ``learner="additive"`` that is the column's exact shape, the same in every row. For
        any other model it is the mean over training rows, each given that value in turn.

        Returns
        -------
        polars.DataFrame
            ``value`` (as training most often spelt it; null for missing), ``effect`` (0 is the
            training rows' mean), and the ``share`` of the training rows nearest to that value.

        Examples
        --------
        >>> import numpy as np, polars as pl, rarecast
        >>> late, noise = np.arange(4000) % 3, np.random.default_rng(0).logistic(size=4000)
        >>> rows = pl.DataFrame({"late": late, "default": late + noise > 3})
        >>> model = rarecast.train(rows, "default", learner="additive", monotone={"late": 1})
        >>> model.effects("late").select("value", pl.col("effect").round().cast(int)).rows()
        [(0.0, -1), (1.0, 0), (2.0, 1)]
        """
        return column_effects(self._artifact, column)

    def evaluate(
        self,
        data: object,
        *,
        history: object = None,
        related: Related = None,
        target: str | None = None,
        by: str | None = None,
        threshold: ThresholdRule | None = None,
        against: "Model | Mapping[str, Model] | None" = None,
        allow: Allow = (),
        n_jobs: int | None = None,
        client: object = None,
    ) -> "Report":
        """Evaluate on labelled rows, and say whether the calibration and promise still hold.

        Parameters
        ----------
        data : path or frame
            Labelled rows. Those that are younger than the model's ``label_delay`` are not judged.
        history : path or frame, optional
            The earlier rows of their entities.
        target : str, optional
            The labels' column, where it is not the one that the model was trained on.
        by : str, optional
            A column for each of whose values the metrics are also given.
        threshold : str, float or dict, optional
            Another threshold rule, which is applied to these rows.
        against : Model or dict of them, optional
            Challengers, by name; a lone one is called "challenger", and this one "model". Each is
            judged at its own threshold on the same rows, with paired tests.
        n_jobs : int, optional
            Threads; by default all cores.
        client : distributed.Client, optional
            A Dask cluster to score the parts on.

        Examples
        --------
        >>> import numpy as np, polars as pl, rarecast
        >>> amount, noise = np.random.default_rng(0).logistic(size=(2, 6000))
        >>> rows = pl.DataFrame({"amount": amount, "fraud": amount + noise > 4})
        >>> model = rarecast.train(rows[:3000], "fraud", learner="logistic")
        >>> report = model.evaluate(rows[3000:], against=model.retune(threshold="min_recall=0.9"))
        >>> [overlap] = report.to_dict()["overlaps"]
        >>> overlap["only_model"] > 0, overlap["only_baseline"]
        (True, 0.0)
        """
        from rarecast._api.report import Report
        from rarecast._cluster import runner_for
        from rarecast._workflows.evaluate.models import evaluate_models

        target, by = column_name("target", target), column_name("by", by)
        artifacts = {"model": self._artifact, **_challengers(against)}
        table, earlier = as_tables(self._model, data, history, related, allow)
        runner = runner_for(client, n_jobs)
        with progress_display("auto") as show:
            evidence, read_findings = evaluate_models(
                artifacts,
                table,
                runner,
                show,
                history=earlier,
                target=target,
                by=by,
                threshold=threshold,
            )
        warn_of(read_findings)
        return Report(evidence)

    def monitor(
        self,
        data: object,
        *,
        history: object = None,
        related: Related = None,
        every: str | float | timedelta | None = None,
        time: str | None = None,
        target: str | None = None,
        allow: Allow = (),
        n_jobs: int | None = None,
        client: object = None,
    ) -> "Report":
        """Follow the model period by period: what changed, when, what it costs, and what to do.

        Parameters
        ----------
        data : path or frame
            Rows from after training. Their labels may be absent, partly filled in, or younger than
            the model's ``label_delay``.
        history : path or frame, optional
            The earlier rows of their entities.
        every : duration, optional
            The length of a period, such as "1mo". By default the shortest usual length that gives
            up to 40 periods.
        time, target : str, optional
            The columns of the times and of the labels; by default those of training.
        n_jobs : int, optional
            Threads; by default all cores.
        client : distributed.Client, optional
            A Dask cluster to score the parts on.

        Returns
        -------
        Report
            Its ``periods`` are expected for all rows, and observed for those with labels. Its
            ``findings`` give the period in which each change began, and the remedy.

        Examples
        --------
        >>> import numpy as np, polars as pl, rarecast
        >>> amount, noise = np.random.default_rng(0).logistic(size=(2, 12_000))
        >>> rows = pl.DataFrame({"day": np.arange(12_000) // 100, "amount": amount})
        >>> rows = rows.with_columns(fraud=amount + noise > 4)
        >>> model = rarecast.train(rows[:6000], "fraud", time="day", learner="logistic")
        >>> in_cents = pl.when(pl.col("day") >= 100).then(100).otherwise(1) * pl.col("amount")
        >>> later = rows[6000:].select("day", amount=in_cents)
        >>> change = model.monitor(later, every=10).to_dict()["changes"][0]
        >>> change["period"], change["column"], change["remedy"]
        (100.0, 'amount', 'mend the feed')
        """
        from rarecast._api.report import Report
        from rarecast._cluster import runner_for
        from rarecast._workflows.monitor import monitor

        target, time = column_name("target", target), column_name("time", time)
        table, earlier = as_tables(self._model, data, history, related, allow)
        runner = runner_for(client, n_jobs)
        with progress_display("auto") as show:
            evidence = monitor(
                self._artifact,
                table,
                runner,
                show,
                history=earlier,
                every=every,
                time=time,
                target=target,
            )
        return Report(evidence)

    def retune(
        self,
        data: object = None,
        *,
        history: object = None,
        related: Related = None,
        threshold: ThresholdRule | None = None,
        calibration: str | None = None,
        prevalence: float | None = None,
        target: str | None = None,
        allow: Allow = (),
    ) -> "Model":
        """Return a model with another rule, calibration or event rate, without training again.

        Parameters
        ----------
        data : path or frame, optional
            Labelled rows that the model was not trained on; the calibration is fitted to them,
            and with a time, set to their latest steady event rate. Without them, the held-out
            scores that the model keeps are used.
        history : path or frame, optional
            The earlier rows of their entities.
        threshold : str or float, optional
            A threshold rule; by default the model's own is applied again.
        calibration : {"auto", "sigmoid", "beta", "isotonic", "none"}, optional
            The kind of calibration to fit.
        prevalence : float, optional
            The event rate to move the probabilities to.
        target : str, optional
            As in `evaluate`.
        """
        from rarecast._workflows.retune import retune

        target = column_name("target", target)
        table, earlier = as_tables(
            self._model, [] if data is None else data, history, related, allow
        )
        artifact, findings = retune(
            self._artifact,
            None if data is None else table,
            Threads(thread_count(None)),
            history=earlier,
            target=target,
            threshold=threshold,
            calibration=calibration,
            prevalence=prevalence,
            allow=table.allow,
        )
        warn_of(findings)
        return Model(artifact)

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        dialect: str | None = None,
        table: str = "input",
        allow: Allow = (),
    ) -> None:
        """Write the model as ONNX or SQL, from raw columns to ``probability`` and ``flagged``.

        Parameters
        ----------
        path : path
            A name that ends in .onnx, which needs the extra ``rarecast[onnx]``, or in .sql, which
            needs ``rarecast[sql]``. It is written atomically.
        dialect : str, optional
            For SQL: "duckdb" (the default), "postgres", "sqlite", "bigquery", "databricks",
            "snowflake" or "spark".
        table : str
            For SQL: the table or view to score. A dot separates it from its schema.
        allow : str or list of str
            The codes of refusals to overrule: "rare-levels" or "spellings-unknown". The export then
            scores the categories that it cannot match as unseen. With "out-of-range" it takes every
            number as it is.

        Raises
        ------
        ValueError
            If the model has text, history, a queue, a scikit-learn learner or hashed categories, or
            is too large for SQL. The message names the cause and the remedy.

        Examples
        --------
        >>> import duckdb, pathlib, polars as pl, rarecast
        >>> rows = pl.DataFrame({"x": [i % 50 + 0.5 for i in range(2000)]})
        >>> rows = rows.with_columns(y=(pl.col("x") > 40) & (pl.int_range(2000) % 3 == 0))
        >>> rarecast.train(rows, "y", learner="logistic").export("y.sql", table="rows")
        >>> duckdb.sql(pathlib.Path("y.sql").read_text()).columns
        ['x', 'y', 'probability', 'flagged']
        """
        from rarecast._export.files import export_model

        warn_of(export_model(self._model, path, dialect, table, allow))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model atomically, to a file that holds no code and no rows."""
        save_model(self._artifact, path)

    def __getstate__(self) -> dict[str, Any]:
        return model_state(self._artifact)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._artifact = model_from_state(state)
        self._model = self._artifact.model

    def __repr__(self) -> str:
        from rarecast._render.model import model_text

        return model_text(self._artifact)

    def _repr_html_(self) -> str:
        from rarecast._render.model import model_html

        return model_html(self._artifact)


def _challengers(against: Model | Mapping[str, Model] | None) -> dict[str, Artifact]:
    if against is None:
        return {}
    named = against if isinstance(against, Mapping) else {"challenger": against}
    if not all(
        isinstance(name, str) and isinstance(challenger, Model)
        for name, challenger in named.items()
    ):
        raise UsageError("against takes a Model, or a dict of Models by name.")
    if "model" in named:
        raise UsageError('against: "model" is the name of the model in use. Give another.')
    return {name: challenger._artifact for name, challenger in named.items()}


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote, with this release or an earlier one.

    Loading runs no code from the file.

    Raises
    ------
    ModelFileError
        If the file is damaged, is not a rarecast model, or comes from a newer release.

    Examples
    --------
    >>> import polars as pl, rarecast
    >>> rows = pl.DataFrame({"x": [i % 50 + 0.5 for i in range(2000)]})
    >>> rows = rows.with_columns(y=(pl.col("x") > 40) & (pl.int_range(2000) % 3 == 0))
    >>> rarecast.train(rows, "y", learner="logistic").save("y.rarecast")
    >>> rarecast.load("y.rarecast").features
    ['x']
    """
    return Model(load_model(path))
