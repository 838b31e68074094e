import shlex
from pathlib import Path

import rarecast
from tests.seams import main
from tests.synthetic import claims


def test_the_model_is_set_aside_and_the_offered_command_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    claims(2000)[0].write_csv("claims.csv")
    taken = [Path("in use.rarecast"), Path("in use-refused-1.rarecast")]
    for path in taken:
        path.write_text("the user's")
    train = ["train", "claims.csv", "--target", "y", "--learner", "logistic", "-o", str(taken[0])]

    assert main([*train, "--threshold", "min_precision=0.99"]) == 1
    assert {path.read_text() for path in taken} == {"the user's"}
    error = capsys.readouterr().err
    assert "). The fitted model is in" in error
    offered = " ".join(error.split()).partition("another rule: rarecast ")[2]
    assert main(shlex.split(offered.replace("RULE", "min_recall=0.5"))) == 0
    assert rarecast.load(taken[0]).threshold_rule == "min_recall=0.5"
