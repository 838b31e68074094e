import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import rarecast

PROGRAM = [sys.executable, "-c", "from rarecast._cli.main import main; raise SystemExit(main())"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, pipes and devices")


def files():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("train t.csv --target frau -o new", 1, 'Did you mean "fraud"'),
        ("train absent.csv --target fraud -o new", 1, "absent.csv"),
        ("predict t.csv t.csv", 1, "not a rarecast model"),
        ("inspect absent.rarecast", 1, "absent.rarecast"),
        ("train t.csv -o new", 2, "--target"),
        ("trian", 2, "train"),
        ("train t.csv --target fraud -o new --threshold auc", 2, "cannot choose"),
        ("train t.csv --target fraud -o new --types amount", 2, "COL=KIND"),
        ("train t.csv --target fraud -o new --n-bags many", 2, "--n-bags"),
        ("train t.csv --target fraud -o new --workers 1 --scheduler x", 2, "one of them"),
        ("inspect t.csv --header first", 2, "--header"),
        ("inspect t.csv \x1b[2J", 2, r"\x1b[2J"),
        ("evaluate t.csv --target fraud", 2, "--probability"),
        ("evaluate t.csv --probability amount", 2, "--target"),
        ("evaluate t.csv --model m --probability amount", 2, "does not go with"),
        ("predict m t.csv --workers 1", 2, "-o"),
        ("inspect t.csv --types amount=number --types Amount=date", 2, "both number and date"),
        ("retune m -o new", 2, "--threshold"),
        ("compare - --test - --target fraud", 2, "standard input"),
        # The target is wrong too, so these show that outputs are checked before any work.
        ("train t.csv --target x -o absent/new", 2, "does not exist"),
        ("train t.csv --target x -o ./t.csv", 2, "overwrite an input"),
        ("train t.csv --target x -o .", 2, "folder"),
        ("train t.csv --target x -o -", 2, "goes to a file"),
        ("train t.csv --target x -o new --report r.pdf", 2, ".html"),
        ("train t.csv --target x -o r.md --report ./r.md", 2, "two outputs"),
        ("predict m t.csv -o m", 2, "overwrite an input"),
        ("predict m t.csv -o t.csv", 2, "overwrite an input"),
        ("retune m --threshold 0.3 -o m", 2, "overwrite an input"),
        ("demo --out t.csv", 2, "Cannot make the folder"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(run, line, status, words):
    before = files()
    done = run(line)
    assert (done.status, done.out, done.err.count("\n")) == (status, "", 1)
    assert words in done.err
    assert files() == before


def test_the_demo_spares_a_users_own_files(run):
    Path("t.csv").rename("transactions.csv")
    before = files()
    assert run("demo --out .").status == 2
    assert files() == before


def test_a_fault_of_ours_is_one_line_too(run, monkeypatch):
    monkeypatch.setattr("rarecast._cli.steps.open_data", lambda *_: 1 / 0)
    done = run("inspect t.csv")
    assert (done.status, done.err.count("\n")) == (1, 1)
    assert "ZeroDivisionError" in done.err


def test_version(run):
    assert run("--version").out == f"rarecast {rarecast.__version__}\n"


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("train --help", "numpy polars numba rich"),
        ("predict m t.csv -o s.csv", "lightgbm sklearn pandas matplotlib jinja2"),
    ],
)
def test_start_up_imports_only_what_it_needs(run, line, unwanted):
    script = "import sys, rarecast._cli.main as m; assert not m.main(); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *line.split()], capture_output=True, text=True, check=True
    )
    assert not set(unwanted.split()) & set(done.stdout.splitlines()[-1].split())


@posix
def test_a_closed_pipe_is_silent(run):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*PROGRAM, "predict", "m", "t.csv"], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_one_line(run):
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([*PROGRAM, "inspect", "m"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert done.stderr.endswith(b"error: No space left on device.\n")


@posix
def test_a_terminal_gets_bars_and_ctrl_c_keeps_the_earlier_model(run):
    before, (screen, terminal) = files(), os.openpty()
    line = ["train", "t.csv", "--target", "fraud", "--ignore", "transaction_id", "-o", "m"]
    with subprocess.Popen(
        [*PROGRAM, *line],
        stderr=terminal,
        env={**os.environ, "TERM": "xterm", "LC_ALL": "C.UTF-8"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        shown = b""
        while "━".encode() not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert process.returncode == 130
    assert b"Interrupted." in shown
    assert b"Traceback" not in shown
    assert files() == before


@posix
@pytest.mark.parametrize(("name", "out"), [("SIGTERM", "s.parquet"), ("SIGHUP", "s.csv.gz")])
def test_a_signal_leaves_neither_a_draft_nor_a_copy_of_the_input(run, name, out):
    # The reading goes on for ever, so that only the signal can end the command.
    script = """
import itertools, os, signal, sys, threading
from rarecast._cli.main import main
from rarecast._scoring.stream import ScoringPass
def stream(self, real=ScoringPass.stream):
    yield (first := next(real(self)).head(5))
    assert os.listdir("scratch") and [name for name in os.listdir() if name.endswith(".tmp")]
    signal.pthread_kill(threading.main_thread().ident, number)
    yield from itertools.repeat(first)
ScoringPass.stream, number = stream, signal.Signals[sys.argv.pop()]
signal.signal(number, signal.SIG_DFL)
raise SystemExit(main())
"""
    Path("scratch").mkdir()
    before = files()
    done = subprocess.run(
        [sys.executable, "-c", script, "predict", "m", "-", "-o", out, name],
        input=Path("t.csv").read_bytes(),
        capture_output=True,
        env=os.environ | {"TMPDIR": str(Path("scratch").resolve())},
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (-signal.Signals[name], b"")
    assert (files(), list(Path("scratch").iterdir())) == (before, [])


@posix
def test_an_ignored_hangup_stays_ignored(run, monkeypatch):
    during = []
    monkeypatch.setattr(
        "rarecast._cli.main._run", lambda _: during.append(signal.getsignal(signal.SIGHUP))
    )
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN), signal.getsignal(signal.SIGTERM)
    run("inspect m")
    assert during == [signal.signal(signal.SIGHUP, before[0])] == [signal.SIG_IGN]
    assert signal.getsignal(signal.SIGTERM) == before[1]


@posix
def test_a_model_on_standard_output_is_the_model_alone(run):
    assert run("retune m --threshold 0.3 -o expected").status == 0
    Path("log").write_bytes(b"earlier")
    with Path("log").open("ab") as log:
        line = [*PROGRAM, "retune", "m", "--threshold", "0.3", "-o", "/dev/stdout"]
        subprocess.run(line, stdout=log, stderr=subprocess.DEVNULL, check=True)
    assert Path("log").read_bytes() == b"earlier" + Path("expected").read_bytes()


def test_names_survive_a_terminal_that_cannot_encode_them(run):
    Path("jp.csv").write_text("金額,y\n1,0\n2,1\n", "utf-8")
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*PROGRAM, "inspect", "jp.csv"], capture_output=True, env=environment)
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"\u91d1" in done.stdout
