"""The results of training, comparing or evaluating."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from rarecast._core.errors import UsageError
from rarecast._core.finding import Finding, warn_of
from rarecast._core.outputs import atomic_output
from rarecast._core.runner import Threads, thread_count
from rarecast._evaluation.periods.frame import periods_frame
from rarecast._evaluation.results import Evidence
from rarecast._render.formats import evidence_dict, report_writer
from rarecast._storage import manifest
from rarecast._storage.archive import decode, encode
from rarecast._storage.conversion import from_stored, to_stored
from rarecast._storage.pickles import pickled_by_public_name
from rarecast._tables.names import as_written

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from rarecast._workflows.replay import Replay

_METRIC_COLUMNS = {
    "model": pl.String,
    "metric": pl.String,
    "estimate": pl.Float64,
    "lower": pl.Float64,
    "upper": pl.Float64,
    "method": pl.String,
    "reason": pl.String,
}


@pickled_by_public_name
class Report:
    """Metrics with intervals, findings and curves, for one or more models on one set of rows.

    `evaluate`, `evaluate_regression`, `compare`, `backtest` and `Model.monitor` return one, and a
    trained model keeps one as ``model.report``. Printed, it gives a summary in plain words. Last in
    a notebook's cell, it also shows its main charts.

    Examples
    --------
    >>> import rarecast
    >>> report = rarecast.evaluate([0, 0, 0, 1, 1], [0.1, 0.2, 0.6, 0.4, 0.9])
    >>> report.metrics.filter(metric="recall")["estimate"].item()
    0.5
    >>> [finding.code for finding in report.findings if finding.level == "warning"]
    ['few-events']
    """

    # Drawing and templating load on first use, because scoring a model must not import them.

    def __init__(self, evidence: Evidence, replay: "Replay | None" = None) -> None:
        self._evidence, self._replay = evidence, replay

    @property
    def metrics(self) -> pl.DataFrame:
        """A row for each model and metric, with its interval; ``reason`` explains a null."""
        rows = [[getattr(e, name) for name in _METRIC_COLUMNS] for e in self._evidence.estimates]
        return pl.DataFrame(rows, schema=_METRIC_COLUMNS, orient="row")

    @property
    def periods(self) -> pl.DataFrame:
        """A row for each period, model and metric of a back-test, monitoring or a queue's ``per``.

        The columns are ``period``, ``model``, ``basis``, ``metric``, ``estimate``, ``lower`` and
        ``upper``. A period is given by its start, or by its value as text where a column names it.
        In monitoring, the basis is "expected" for the figures of all a period's rows, which need no
        labels, and "observed" for those of its labelled rows. Other reports have no rows here.

        Examples
        --------
        >>> import rarecast
        >>> rarecast.evaluate([0, 1], [0.2, 0.7]).periods.shape
        (0, 7)
        """
        return periods_frame(self._evidence.timeline)

    def scored_rows(
        self, keep: str | Sequence[str] = (), *, n_jobs: int | None = None
    ) -> pl.DataFrame:
        """Return every row of a back-test's periods, labelled or not, as its own model scores it.

        The back-test's table is read again. A pickled report has neither that nor the models.

        Parameters
        ----------
        keep : column names
            Columns to copy to the output, such as the target and the amount.
        n_jobs : int, optional
            Threads; by default all cores.

        Returns
        -------
        polars.DataFrame
            ``row``, the row's position in the table from 0; ``period``, as in `periods`; and the
            columns of `Model.predict_table`. The periods are in order, and so are the rows of each.

        Examples
        --------
        >>> import numpy as np, polars as pl, rarecast
        >>> amount, noise = np.random.default_rng(0).logistic(size=(2, 4000))
        >>> table = pl.DataFrame({"day": np.arange(4000) // 100, "amount": amount})
        >>> table = table.with_columns(fraud=amount + noise > 4)
        >>> report = rarecast.backtest(
        ...     table, "fraud", time="day", every=10, periods=1, learner="logistic"
        ... )
        >>> report.scored_rows(keep="fraud").columns
        ['row', 'period', 'fraud', 'probability', 'prediction']
        """
        if self._replay is None:
            raise UsageError(
                "Only the report that backtest returned has scored rows, and a pickle loses them. "
                "For one model's scores, use Model.predict_table."
            )
        findings: list[Finding] = []
        frames = list(self._replay.frames(keep, Threads(thread_count(n_jobs)), findings))
        warn_of(findings)
        return as_written(pl.concat(frames, how="vertical_relaxed", rechunk=True))

    @property
    def findings(self) -> list[Finding]:
        """What a reader should know, each with a ``code``, a ``level`` and a ``message``."""
        return list(self._evidence.findings)

    def curve(self, name: str) -> pl.DataFrame:
        """Return the points of a curve.

        Parameters
        ----------
        name : str
            ``roc``, ``precision_recall``, ``thresholds``, ``reliability``, ``histogram``,
            ``gain``, ``bands``, ``net_benefit`` or ``importance``; with an exposure,
            ``counts_by_risk`` or ``counts_by_exposure``; with a duration, ``incidence``; for
            regression, ``actual`` or ``residuals``.

        Returns
        -------
        polars.DataFrame
            The first column names the model.

        Examples
        --------
        >>> import rarecast
        >>> rarecast.evaluate([0, 1], [0.2, 0.7]).curve("roc").select("fpr", "tpr").rows()
        [(0.0, 0.0), (0.0, 1.0), (1.0, 1.0)]
        """
        from rarecast._evaluation.curves import curve

        return curve(self._evidence, name)

    def plot(self, name: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the main charts, or one curve, with Matplotlib.

        Parameters
        ----------
        name : str, optional
            As for `curve`; or ``timeline``, for the figures in `periods`. By default, up to four
            main charts on one figure; on a given ``ax``, the first of them.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default a new figure, in which ``reliability`` has the histogram
            in a second panel below it, and ``timeline`` has a panel for each kind of figure.

        Returns
        -------
        matplotlib.axes.Axes
            The first, if the figure has several.

        Examples
        --------
        >>> import rarecast
        >>> report = rarecast.evaluate([0, 0, 0, 1, 1], [0.1, 0.2, 0.6, 0.4, 0.9])
        >>> report.plot().figure.savefig("charts.png")
        >>> report.plot("precision_recall").figure.savefig("precision_recall.png")
        """
        from rarecast._render.charts.drawing import plot
        from rarecast._render.charts.main_charts import plot_main_charts
        from rarecast._render.content.lookup import Lookup

        results = Lookup(self._evidence)
        return plot_main_charts(results, ax) if name is None else plot(results, name, ax)

    def to_dict(self) -> dict[str, Any]:
        """Return the results as strict JSON values, with None for what is undefined.

        Examples
        --------
        >>> import rarecast
        >>> results = rarecast.evaluate([0, 0, 1], [0.1, 0.2, 0.9]).to_dict()
        >>> results["rows"], results["events"], results["threshold"]
        (3, 1, 0.5)
        """
        return evidence_dict(self._evidence)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the report to a file, whole or not at all.

        Parameters
        ----------
        path : str or path
            Ends in ``.html`` for a page that needs no network, ``.json`` for `to_dict`, or
            ``.md`` for Markdown.

        Examples
        --------
        >>> import rarecast
        >>> rarecast.evaluate([0, 0, 0, 1, 1], [0.1, 0.2, 0.6, 0.4, 0.9]).save("report.html")
        """
        write = report_writer(Path(path))
        with atomic_output(path) as file:
            file.write(write(self._evidence).encode())

    def __getstate__(self) -> dict[str, Any]:
        manifest, arrays = encode(to_stored(self._evidence))
        return {"manifest": manifest, "arrays": arrays}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first release pickled the attribute.
        stored = state.get("_evidence") or decode(
            state["manifest"], state["arrays"], manifest.Evidence
        )
        self._evidence, self._replay = from_stored(stored), None

    def __repr__(self) -> str:
        from rarecast._render.text import summary_text

        return summary_text(self._evidence)

    def _repr_html_(self) -> str:
        from rarecast._render.notebook import cell_html

        return cell_html(self._evidence)
