"""`edgefsl train` and `edgefsl eval`, as they are typed."""

import json
import os
import subprocess
import sys

import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from edgefsl.cli.main import cli
from edgefsl.training.checkpoint import Checkpoint
from tests.training.generated import BASE, SIZE, TEST, write_classes

SMALL = ["--backbone", "conv4", "--size", SIZE, "--augment", "none", "--device", "cpu"]
REPORTING_THREADS = """
import atexit, sys
from pathlib import Path
from edgefsl.cli.main import main
atexit.register(lambda: print(*map(Path.read_text, Path("/proc/self/task").glob("*/comm")), file=sys.stderr))
main()
"""


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def records(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def python(*arguments):
    return [sys.executable, *map(str, arguments)]


@pytest.fixture
def test_classes(tmp_path):
    (tmp_path / "test.txt").write_text("\n".join(TEST))
    return ["--classes", tmp_path / "test.txt"]


def test_a_killed_run_resumes(photos, tmp_path):
    arguments = ["train", photos, "--out", tmp_path / "model.pt", "--method", "imprint", "--epochs", 10, *SMALL]
    with subprocess.Popen(python("-m", "edgefsl", *arguments), stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("classifier 2/10") for line in process.stderr)
        process.kill()
    result = run(*arguments, "--json")
    assert "pt_gloo" not in result.stderr, "a thread that outlives the interpreter may abort the run"
    assert json.loads(result.stdout)["validation"]["classifier"] > 80
    assert "classifier 2/10" not in result.stderr
    assert "classifier 10/10" in result.stderr


def test_two_processes_train_one_model_under_torchrun(photos, tmp_path):
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2]
    options = ["--out", tmp_path / "model.pt", "--epochs", 6, "--generator-epochs", 1, "--batch", 16, "--json", *SMALL]
    (script := tmp_path / "command.py").write_text(REPORTING_THREADS)
    result = subprocess.run(
        python(*launcher, script, "train", photos, *options),
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    assert result.returncode == 0, result.stderr
    assert "pt_gloo" not in result.stderr, "a thread that outlives the interpreter may abort the run"
    assert json.loads(result.stdout)["validation"]["classifier"] > 80
    # One process alone would need 27 batches of 16 for a pass over the 432 photos.
    assert Checkpoint.load(tmp_path / "model.pt").method.backbone.trunk[1].num_batches_tracked <= 6 * 14


def test_eval_sweeps_ways_and_shots_on_seeded_episodes(dynamic, photos, test_classes, tmp_path):
    arguments = ["eval", photos, "--model", dynamic, "--ways", "2,5", "--shots", "1,3", "--episodes", 30, *test_classes]
    lines = records(*arguments, "--plots", tmp_path / "plots")
    assert [(line["ways"], line["shots"]) for line in lines] == [(2, 1), (2, 3), (5, 1), (5, 3)]
    assert all(line["accuracy"] > 80 and 0 <= line["ci95"] < 10 for line in lines)
    assert records(*arguments) == lines
    assert f"{lines[0]['accuracy']:.2f} ± {lines[0]['ci95']:.2f}" in run(*arguments).stdout
    for name in ("accuracy.png", "confused.png"):
        with Image.open(tmp_path / "plots" / name) as plot:
            assert plot.convert("L").getextrema() == (0, 255)


@pytest.mark.parametrize("protocol", ["gidaris", "qi"])
def test_a_checkpoint_and_its_folder_get_the_same_figures(protocol, dynamic, exported, photos, unseen, test_classes):
    options = ["--protocol", protocol, "--query-photos", unseen, "--episodes", 10, "--weights", "attention"]
    ours, shipped = (records("eval", photos, "--model", m, *options, *test_classes)[0] for m in (dynamic, exported))
    for figure in ("accuracy", "novel", "base"):
        assert ours[figure] == pytest.approx(shipped[figure], abs=1)
        assert ours[figure] > 60


def test_a_model_folder_is_evaluated_without_torch(exported, photos):
    program = "import sys; sys.modules['torch'] = None; from edgefsl.cli.main import main; main()"
    arguments = ["eval", photos, "--model", exported, "--episodes", 5, "--json"]
    result = subprocess.run(python("-c", program, *arguments), capture_output=True, text=True, timeout=300)
    assert json.loads(result.stdout)["accuracy"] > 80
    assert f"trained on {BASE[0]}" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--ways", 30], 1, "only 24"),
        (["--shots", 20], 1, "Too few photos in the class class00 (20)"),
        (["--shots", "1,x"], 2, "--shots"),
        (["--protocol", "qi"], 1, "--query-photos"),
        (["--model", "missing.pt"], 1, "no checkpoint file"),
        (["--augment"], 2, "export the checkpoint"),
        (["--device", f"cuda:{torch.cuda.device_count()}"], 1, "no CUDA device"),
    ],
)
def test_eval_names_what_is_wrong(arguments, status, message, dynamic, photos):
    result = run("eval", photos, "--model", dynamic, *arguments)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr


def test_qis_shots_cannot_be_their_own_queries(dynamic, photos):
    assert "another folder" in run("eval", photos, "--model", dynamic, "--protocol=qi", "--query-photos", photos).stderr


def test_awkward_names_stay_whole_from_folders_to_records_and_plots(tmp_path, recwarn):
    names = ["苹果", "Ka\u0308se", "M6 #2+ $x^$", "=1+1", "Bru\u0308he"]
    data, unseen = (
        write_classes(tmp_path / "data", names, photos=8),
        write_classes(tmp_path / "unseen", names, photos=2),
    )
    (tmp_path / "base.txt").write_text("苹果\nKäse\nM6 #2+ $x^$", encoding="utf-8")
    for junk in ("Thumbs.db", "._000.png"):
        (data / "苹果" / junk).write_bytes(b"junk")
    records("train", data, "--out", tmp_path / "m.pt", "--classes", tmp_path / "base.txt", "--epochs", 0, *SMALL)
    assert Checkpoint.load(tmp_path / "m.pt").classes == ("Käse", "M6 #2+ $x^$", "苹果")
    options = ["--protocol", "qi", "--query-photos", unseen, "--plots", tmp_path / "plots"]
    (line,) = records("eval", data, "--model", tmp_path / "m.pt", *options)
    assert line["ways"] == 5
    assert {"苹果", "Käse", "M6 #2+ $x^$"} <= {mistake["truth"] for mistake in line["confused"]}
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]


def test_wrong_training_options_are_a_usage_error(photos, tmp_path):
    result = run("train", photos, "--out", tmp_path / "model.pt", "--variant", "mse")
    assert result.exit_code == 2
    assert "attention, average, cosine, dot" in result.stderr
