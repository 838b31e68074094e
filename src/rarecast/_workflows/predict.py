"""Predict: score any kind of data. Findings are returned, and the caller warns of them."""

import os
from collections.abc import Iterator, Sequence
from numbers import Integral

import numpy as np
import polars as pl

from rarecast._cluster import runner_for
from rarecast._core.arrays import Bools, Floats
from rarecast._core.finding import Finding
from rarecast._core.jit import fallbacks
from rarecast._core.outputs import check_output
from rarecast._core.runner import Progress, Threads, silent, thread_count
from rarecast._drift.findings import drift_findings
from rarecast._drift.input_issues import InputIssues
from rarecast._findings.refusals import Allow
from rarecast._model.model import FrozenModel
from rarecast._scoring.checks import judge_inputs
from rarecast._scoring.fast_path import encode_records, score_array, score_records
from rarecast._scoring.inputs import as_tables, unknown_tables, with_history
from rarecast._scoring.job import (
    Job,
    require_own_learner,
    table_job,
)
from rarecast._scoring.partitioned import score_into_folder
from rarecast._scoring.reasons import contribution_frame
from rarecast._scoring.scorer import ModelScorer
from rarecast._scoring.short_job import is_short
from rarecast._scoring.stream import ScoringPass
from rarecast._storage.pickles import model_digest
from rarecast._tables.ignored import ignored_types
from rarecast._tables.table import Table
from rarecast._tables.writing import write_table


def probabilities(
    model: FrozenModel,
    data: object,
    history: object,
    related: object,
    allow: Allow,
    n_jobs: int | None,
) -> tuple[Floats, list[Finding]]:
    """Return each row's probability."""
    fast_result = None
    if _may_skip_table(model, history, related, allow, n_jobs):
        if type(data) is np.ndarray:
            fast_result = score_array(model, data, Threads(thread_count(n_jobs)))
        else:
            fast_result = score_records(model, data)
    if fast_result:
        return fast_result[0], judge_inputs(model, fast_result[1])
    table = _table(model, data, history, related, allow, n_jobs)
    job = Job(ModelScorer.of(model, table))
    scoring = _scoring(job, table, n_jobs)
    probability = np.concatenate([result.probability for result in scoring.results()])
    return probability, _findings(job, table, scoring.issues, has_nulls=False)


def flags(
    model: FrozenModel,
    data: object,
    history: object,
    related: object,
    allow: Allow,
    n_jobs: int | None,
) -> tuple[Bools, list[Finding]]:
    """Say which rows are flagged."""
    decision = model.decision
    if decision.goes_by_probability:
        probability, findings = probabilities(model, data, history, related, allow, n_jobs)
        return decision.flag(probability), findings
    table = _table(model, data, history, related, allow, n_jobs)
    job = Job.deciding(model, table)
    scoring = _scoring(job, table, n_jobs)
    return scoring.flags(), _findings(job, table, scoring.issues, has_nulls=False)


def score_table(
    model: FrozenModel,
    data: object,
    history: object,
    related: object,
    keep: str | Sequence[str],
    top: int | None,
    reasons: int,
    adverse: bool,
    allow: Allow,
    n_jobs: int | None,
) -> tuple[pl.DataFrame, list[Finding]]:
    """Return the whole output as a frame."""
    table = _table(model, data, history, related, allow, n_jobs)
    job = table_job(model, table, keep, reasons, top, adverse)
    scoring = _scoring(job, table, n_jobs)
    return scoring.table(), _findings(job, table, scoring.issues)


def contributions(
    model: FrozenModel,
    data: object,
    history: object,
    related: object,
    allow: Allow,
    n_jobs: int | None,
) -> tuple[pl.DataFrame, list[Finding]]:
    """Return each column's contribution to each row's log-odds, and the baseline."""
    require_own_learner(model, "Contributions", "explain predict_proba with a model-agnostic tool")
    if _may_skip_table(model, history, related, allow, n_jobs) and (
        encoded := encode_records(model, data)
    ):
        frame = contribution_frame(model.column_names, *model.contributions(encoded[0]))
        return frame, judge_inputs(model, encoded[1])
    table = _table(model, data, history, related, allow, n_jobs)
    job = Job(ModelScorer.of(model, table))
    scoring = _scoring(job, table, n_jobs)
    frame = contribution_frame(model.column_names, *scoring.contributions())
    return frame, _findings(job, table, scoring.issues)


def score_file(
    model: FrozenModel,
    data: object,
    out: str | os.PathLike[str],
    *,
    history: object = None,
    related: object = None,
    keep: str | Sequence[str] = (),
    top: int | None = None,
    reasons: int = 0,
    adverse: bool = False,
    allow: Allow = (),
    client: object = None,
    n_jobs: int | None = None,
    escape_formulas: bool = True,
    progress: Progress = silent,
) -> list[Finding]:
    """Write the output to a file, or with a client to a folder of parts."""
    table, earlier = _tables(model, data, history, related, allow)
    if client is None:
        check_output(out, [*table.all_paths, *(earlier.all_paths if earlier else ())])
    runner = runner_for(client, n_jobs)
    with fallbacks(lambda: client is None and is_short(model, table, has_reasons=bool(reasons))):
        table = with_history(model, table, earlier, runner, progress)
        job = table_job(model, table, keep, reasons, top, adverse)
        if client is not None:
            issues = score_into_folder(
                job,
                table,
                out,
                runner,
                model_digest=model_digest(model),
                escape_formulas=escape_formulas,
                progress=progress,
            )
            return _findings(job, table, issues)
        scoring, findings = _scoring(job, table, n_jobs, progress), list[Finding]()

        def frames() -> Iterator[pl.DataFrame]:
            yield from scoring.stream()
            findings.extend(_findings(job, table, scoring.issues))  # a refusal leaves no file

        write_table(frames(), out, escape_formulas=escape_formulas)
    return findings


def _may_skip_table(
    model: FrozenModel, history: object, related: object, allow: Allow, n_jobs: int | None
) -> bool:
    """Say whether the fast paths apply. A table checks ``n_jobs`` and ``allow``."""
    is_valid = n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs != 0)
    is_plain = model.history is None and not (model.joins and model.joined_columns)
    return is_valid and is_plain and history is None and related is None and not allow


def _tables(
    model: FrozenModel, data: object, history: object, related: object, allow: Allow
) -> tuple[Table, Table | None]:
    """Open the data and its history. An empty record is scored too, so that the output lines up."""
    table, earlier = as_tables(model, data, history, related, allow)
    whole = table.with_empty_rows()
    return whole, whole if earlier is table else earlier


def _table(
    model: FrozenModel,
    data: object,
    history: object,
    related: object,
    allow: Allow,
    n_jobs: int | None,
) -> Table:
    return with_history(
        model, *_tables(model, data, history, related, allow), Threads(thread_count(n_jobs))
    )


def _findings(job: Job, table: Table, issues: InputIssues, has_nulls: bool = True) -> list[Finding]:
    """Return what deserves a look, or raise DataError if the scores cannot be given."""
    return [
        *ignored_types(table, [*job.columns, *job.scorer.read_columns], job.keep),
        *unknown_tables([job.model], table),
        *table.findings,
        *judge_inputs(job.model, issues, table.allow, has_nulls),
        *drift_findings(job.model.reference, issues.drift),
    ]


def _scoring(
    job: Job, table: Table, n_jobs: int | None, progress: Progress = silent
) -> ScoringPass:
    return ScoringPass(job, table.parts, Threads(thread_count(n_jobs)), progress)
