"""Text in any script, set in the system's fonts. OpenCV's own fonts cover little beyond Latin."""

import functools
import itertools
import logging
import os
import unicodedata
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgefsl_runtime.common.atomic import expand_home

log = logging.getLogger(__name__)

Font = ImageFont.FreeTypeFont

_FONT_FOLDERS = (
    *("/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts", "~/.fonts"),
    *(
        "/System/Library/Fonts",
        "/Library/Fonts",
        "~/Library/Fonts",
        os.environ.get("WINDIR", "/nonexistent") + "/Fonts",
    ),
)
_FAVOURITES = ("notosans-regular", "dejavusans", "segoeui", "helvetica", "arial", "liberationsans-regular")
_UNWANTED_STYLES = ("bold", "italic", "oblique", "light", "thin", "black", "mono", "serif", "condensed", "lastresort")
_NO_GLYPH = "\U0010ffff"  # never assigned, so every font draws its placeholder for it


@functools.lru_cache(512)
def render_text(text: str, height: int) -> np.ndarray:
    """uint8 (height, width) coverage of one line of `text`. The array is shared, so leave it unchanged."""
    runs = [(part, _font(path, height * 7 // 10)) for path, part in _split_by_font(text)]
    if next((kind for kind in map(unicodedata.bidirectional, text) if kind in ("L", "R", "AL")), "L") != "L":
        runs.reverse()
    widths = [font.getlength(part) for part, font in runs]
    canvas = Image.new("L", (max(1, round(sum(widths)) + 1), height))
    for (part, font), left in zip(runs, itertools.accumulate([0.0, *widths]), strict=False):
        ImageDraw.Draw(canvas).text((left, height * 3 // 4), part, 255, font, anchor="ls")
    return np.asarray(canvas)


def can_draw(text: str) -> bool:
    return all(_font_for(character) is not False for character in text)


def _split_by_font(text: str) -> list[tuple[Path | None, str]]:
    runs: list[tuple[Path | None, str]] = []
    for character in text:
        # Marks, joiners and spaces stay in their neighbour's font, so that the script is shaped as one piece.
        attaches = unicodedata.category(character) in ("Mn", "Mc", "Me", "Cf", "Zs")
        path = runs[-1][0] if runs and attaches else _font_for(character)
        if path is False:
            path, character = _font_for("U") or None, f"[U+{ord(character):04X}]"
        if runs and runs[-1][0] == path:
            runs[-1] = (path, runs[-1][1] + character)
        else:
            runs.append((path, character))
    return runs


@functools.cache
def _font_for(character: str) -> Path | Literal[False] | None:
    """The first font that has the character: a file, None for Pillow's own, or False if none has."""
    for path in (*_font_files(), None):
        try:
            font = _font(path, 16)
            if character.isspace() or bytes(font.getmask(character)) != bytes(font.getmask(_NO_GLYPH)):
                return path
        except OSError:  # damaged, or a bitmap font with no such size
            continue
    log.warning("No installed font has %r, so its number is drawn. On Debian: apt install fonts-noto", character)
    return False


@functools.lru_cache(16)
def _font(path: Path | None, size: int) -> Font:
    font = ImageFont.load_default(size) if path is None else ImageFont.truetype(path, size)
    assert isinstance(font, Font)
    return font


@functools.cache
def _font_files() -> list[Path]:
    def preference(path: Path) -> tuple[int, bool, bool, str]:
        stem = path.stem.lower()
        favourite = _FAVOURITES.index(stem) if stem in _FAVOURITES else len(_FAVOURITES)
        return favourite, any(style in stem for style in _UNWANTED_STYLES), "sans" not in stem, stem

    files = (path for folder in _FONT_FOLDERS for path in expand_home(folder).rglob("*"))
    return sorted((path for path in files if path.suffix.lower() in (".ttf", ".otf", ".ttc")), key=preference)
