"""The README's commands and the manual's snippets, run as they are written."""

import re
import shlex
from pathlib import Path

import click
import pytest

from edgefsl.cli.main import cli
from tests.pictures import photos, save_clip, save_photos

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "\n".join(blocks(page, "(?:sh|bash)")).replace("\\\n", " ").splitlines()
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
    for arguments in commands(ROOT / "README.md"):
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
    for snippet in blocks(ROOT / page, "python"):
        exec(snippet, {})
    assert "mug" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_documented_option_and_link_exists(page):
    for arguments in commands(page):
        command, rest = cli, list(arguments)
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), rest.pop(0))
        known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        assert {each.partition("=")[0] for each in rest if each.startswith("--")} <= {*known, "--help"}
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
