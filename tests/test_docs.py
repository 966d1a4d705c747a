"""The README's commands, the manual's snippets and its worked examples, run as they are written."""

import json
import re
import shlex
from pathlib import Path

import click
import cv2
import pytest

from edgefsl.cli.main import cli
from tests.detection.scenery import cluttered, laid, shown
from tests.pictures import photos, save_clip, save_photos

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands(text):
    lines = "\n".join(blocks(text, "(?:sh|bash)")).replace("\\\n", " ").splitlines()
    return [shlex.split(line.split(" | ")[0], comments=True)[1:] for line in lines if line.startswith("edgefsl ")]


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The files that the examples name."""
    monkeypatch.chdir(tmp_path)
    save_photos(tmp_path / "mug", photos("can"))
    save_photos(tmp_path, photos("can", 1, seed=1), ".jpg")[0].rename("shelf.jpg")
    save_clip(tmp_path / "belt.mp4", photos("can", 3, seed=2))
    for name in ("can", "dice", "gear", "orange"):
        save_photos(tmp_path / "photos" / name, [photo[::4, ::4] for photo in photos(name, 12)])
    return tmp_path


def test_the_readmes_commands_run(desk, edgefsl):
    ran = []
    for arguments in commands(read("README.md")):
        if arguments[0] in ("demo", "serve"):  # each has tests of its own
            continue
        arguments = [
            "belt.mp4" if each == "0" else each for each in arguments if each != "--show"
        ]  # no camera, no screen
        short = ["--epochs", 1, "--backbone", "conv4", "--size", 32] if arguments[0] == "train" else []
        ran.append(edgefsl(*arguments, *short).out)
    assert any(out.startswith("shelf.jpg: mug") for out in ran)


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_the_snippets_run(desk, capsys, page):
    for snippet in blocks(read(page), "python"):
        exec(snippet, {})
    assert "mug" in capsys.readouterr().out


@pytest.fixture
def example(tmp_path, monkeypatch, capsys, edgefsl):
    """Runs one worked example. Gives each command's output, the lines that its program printed, and its text."""
    monkeypatch.chdir(tmp_path)

    def run(title):
        text = read("docs/examples.md").split(f"## {title}\n")[1].split("\n## ")[0]
        outputs = [edgefsl(*arguments).out for arguments in commands(text)]
        (program,) = blocks(text, "python")
        exec(program, {})
        return outputs, capsys.readouterr().out.splitlines(), text

    return run


def test_the_till_example(example, tmp_path):
    for seed, name in enumerate(("orange", "can", "dice")):
        save_photos(tmp_path / "products" / name, photos(name, seed=seed), ".jpg")
        save_photos(tmp_path / "trial" / name, photos(name, 20, seed=10 + seed), ".jpg")
    save_photos(tmp_path / "trial" / "other", photos("gear"), ".jpg")
    cv2.imwrite("scale.jpg", photos("orange", 1, seed=20)[0])
    outputs, (printed,), text = example("A till")
    assert "5%" in outputs[-1]
    assert printed.startswith("orange")
    assert f"# {printed}\n" in text


def test_the_belt_example(example, tmp_path):
    for name in ("can", "dice"):
        save_photos(tmp_path / "parts" / name, shown(name, "paper"), ".jpg")
    passing = [("can", 0), ("gear", -260), ("can", -520)]
    frames = (laid("paper", *[(name, x + step, 200) for name, x in passing])[0] for step in range(-80, 1260, 60))
    save_clip(tmp_path / "belt.mp4", frames)
    (*_, counted, events), printed, text = example("A belt")
    assert json.loads(totals := counted.splitlines()[-1]) == {"counts": {"can": 2}, "unknown": 1}
    assert f"`{totals}`" in text
    assert events.count("crossed") == 3
    assert printed == ["to bin 2", "to bin reject", "to bin 2", "{'can': 2} 1"]


def test_the_robot_example(example, tmp_path):
    for name in ("can", "gear", "dice"):
        scenes = [cluttered((name, 300, 200), seed=seed) for seed in (1, 2, 3)]
        crops = [image[y1 - 4 : y2 + 4, x1 - 4 : x2 + 4] for image, [(x1, y1, x2, y2)] in scenes]
        save_photos(tmp_path / "crops" / name, crops)
    cv2.imwrite("bench.jpg", cluttered(("can", 120, 200), ("orange", 320, 190), ("dice", 520, 210))[0])
    _, printed, _ = example("A robot")
    assert sorted(line.split()[1] for line in printed if line.startswith("pick")) == ["can", "dice"]
    assert any(line.startswith("avoid") for line in printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_documented_option_and_link_exists(page):
    for arguments in commands(read(page)):
        command, rest = cli, list(arguments)
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), rest.pop(0))
        known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        assert {each.partition("=")[0] for each in rest if each.startswith("--")} <= {*known, "--help"}
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(linked), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
