"""Scoring part by part into a folder, anywhere, so that a rerun finishes an interrupted job.

A part's file name ends in a digest of everything that its content depends on, and the file is
written atomically. So a file with an expected name is complete, and any other file belongs to
another job.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from rarecast._core.cloud.address import Address, Location, location, spelled
from rarecast._core.errors import DataError, UsageError
from rarecast._core.outputs import StrPath, atomic_output
from rarecast._core.runner import Progress, Runner, Threads, silent, tracked
from rarecast._drift.input_issues import InputIssues
from rarecast._policies.order import Contenders
from rarecast._policies.places import Places
from rarecast._scoring.checks import judge_inputs
from rarecast._scoring.job import Job
from rarecast._scoring.stream import ScoringPass, contenders_of
from rarecast._tables.table import Part, Table
from rarecast._tables.writing import write_table

_SUCCESS_FILE = "_SUCCESS"
_TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl")


@dataclass(frozen=True)
class _PartTask:
    part: Part
    places: Places | None
    out: Location

    @property
    def issues_file(self) -> Location:
        """Where the part's counts are kept, for the findings of a later run."""
        return self.out.parent / f".{self.out.name}.json"


def score_into_folder(
    job: Job,
    table: Table,
    out: StrPath,
    runner: Runner,
    *,
    model_digest: str,
    escape_formulas: bool = True,
    progress: Progress = silent,
) -> InputIssues:
    """Write the parts that are not there yet: as Parquet, unless the folder has a text suffix.

    If the rows turn out to be refused, no part is left.
    """
    folder = _make_folder(out, table)
    by_part = _places_by_part(job, table, runner, progress)
    suffix = Path(out).suffix.lower()
    suffix = suffix if suffix in _TEXT_SUFFIXES else ".parquet"
    reasons = (job.reasons, "adverse") if job.history_sources is not None else job.reasons
    options = replace(table.options, allow=frozenset()), sorted(table.allow)  # a set has no order
    settings = (model_digest, job.columns, job.keep, reasons, options, escape_formulas)
    tasks = []
    # A part's history features are on a worker, so they are identified there.
    contents = (runner if table.added else Threads()).map(
        partial(_content_digest, job, bool(table.paths)), table.parts
    )
    for index, (part, places) in enumerate(zip(table.parts, by_part, strict=True)):
        identity = repr((settings, places, _file_state(table, index), next(contents)))
        digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16]
        tasks.append(_PartTask(part, places, folder / f"part-{index:05}-{digest}{suffix}"))
    _refuse_other_files(folder, {task.out.name for task in tasks})

    (folder / _SUCCESS_FILE).unlink(missing_ok=True)
    saved = [_saved_issues(task) for task in tasks]
    todo = [task for task, issues in zip(tasks, saved, strict=True) if issues is None]
    results = runner.map(partial(_score_part, job, escape_formulas), todo)
    fresh = iter(list(tracked(progress, "Scoring", results, len(todo))))
    if isinstance(folder, Path):  # a store shows no unfinished object
        remove_drafts(folder)
    total = sum((issues or next(fresh) for issues in saved), InputIssues())
    try:
        judge_inputs(job.model, total, job.scorer.allow, has_nulls=True)
    except DataError:
        for task in tasks:
            task.out.unlink()
            task.issues_file.unlink()
        raise
    (folder / _SUCCESS_FILE).touch()
    return total


def remove_drafts(folder: Path) -> None:
    """Remove the unfinished parts of workers that were stopped."""
    for draft in folder.glob(".*part-*.tmp"):
        draft.unlink(missing_ok=True)


def _places_by_part(
    job: Job, table: Table, runner: Runner, progress: Progress
) -> Sequence[Places | None]:
    """Where rows compete, rank the whole table here, and give each part its ranks."""
    if job.policy is None or not job.policy.competes:
        return [None] * len(table.parts)
    by_part, sizes = runner.map(partial(_contenders, job.for_ranking()), table.parts), []

    def in_pieces() -> Iterator[Contenders]:
        for pieces in tracked(progress, "Ranking", by_part, len(table.parts)):
            sizes.append(sum(piece.rows for piece in pieces))
            yield from pieces

    places = job.policy.places(in_pieces(), job.scorer.allow)
    return [Places(places.take(rows), places.size) for rows in sizes]


def _contenders(job: Job, part: Part) -> list[Contenders]:
    return list(contenders_of(ScoringPass(job, [part], Threads()).results()))


def _score_part(job: Job, escape_formulas: bool, task: _PartTask) -> InputIssues:
    scoring = ScoringPass(job, [task.part], Threads())

    def frames() -> Iterator[pl.DataFrame]:
        # A copy, as flagging uses up the ranks, and a task may be run again.
        yield from scoring.frames(scoring.results(), task.places and replace(task.places))
        with atomic_output(task.issues_file) as file:  # before the part appears
            file.write(msgspec.json.encode(scoring.issues, enc_hook=lambda v: v.tolist()))

    write_table(frames(), task.out, escape_formulas=escape_formulas)
    return scoring.issues


def _saved_issues(task: _PartTask) -> InputIssues | None:
    try:
        saved = task.issues_file.read_bytes() if task.out.exists() else b""
        return msgspec.json.decode(saved, type=InputIssues, dec_hook=lambda _, v: np.array(v))
    except (OSError, msgspec.DecodeError):
        return None


def _file_state(table: Table, index: int) -> object:
    """Return a value that changes when the part's file does, if it has one."""
    if not table.paths:
        return None
    path = table.paths[index].resolve()
    version = path.stat().etag if isinstance(path, Address) else path.stat().st_mtime_ns
    return str(path), path.stat().st_size, version


def _content_digest(job: Job, is_file: bool, part: Part) -> str:
    """Return a digest of what the state of a part's file does not cover."""
    if is_file:
        return part.digest()
    digest = hashlib.sha256()
    for batch in part.batches(job.columns, raw=job.keep, strict=False):
        for rows in batch.unreadable_rows.values():
            digest.update(rows.tobytes())
        for column in (*batch.frame, *batch.raw):
            digest.update(column.alias("").hash().to_numpy().tobytes())
    return digest.hexdigest()


def _make_folder(out: StrPath, table: Table) -> Location:
    folder = location(out).resolve()
    if isinstance(folder, Address):
        try:
            folder.holds_objects()
        except OSError as error:
            raise UsageError(f"Cannot write {out}: {error.strerror}.") from None
    if Path(out) == Path("-") or _is_file(folder):
        raise UsageError(f"Cannot write {out}: on a cluster the output is a folder. Name one.")
    if table.paths and _is_inside(folder, table.name):
        raise UsageError(f"Cannot write {out}: it is inside the input. Choose another folder.")
    try:
        if isinstance(folder, Path):
            folder.mkdir(exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror}. Choose another folder.") from None
    return folder


def _is_inside(folder: Location, name: str) -> bool:
    with suppress(UsageError):  # the name of a list of files may be no address
        return spelled(folder).is_relative_to(spelled(location(name).resolve()))
    return False


def _is_file(folder: Location) -> bool:
    with suppress(PermissionError):  # what S3 says of an absent key, to some credentials
        return folder.is_file()
    return False


def _refuse_other_files(folder: Location, expected: set[str]) -> None:
    present = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
    if others := sorted(present - expected - {_SUCCESS_FILE}):
        more = f" and {len(others) - 1:,} more" if len(others) > 1 else ""
        raise UsageError(
            f"Cannot write {folder}: it holds {others[0]}{more}, which did not come from this "
            "model, these options and this input as it is now. Remove what is out of date, or "
            "choose another folder."
        )
