"""A plot of right against wrong names. It is drawn with OpenCV, which every installation has."""

import math

import cv2
import numpy as np

from edgefsl_runtime.imaging.lettering import render_text
from edgefsl_runtime.verification.report import GalleryTest

_WIDTH, _HEIGHT = 800, 540
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 760, 56, 460
_TEXT = 26  # pixels
_INK, _GRID, _CURVE, _NOW = (40, 40, 40), (228, 228, 228), (101, 122, 11), (30, 90, 220)
_MARKED = (0.6, 0.8, 0.9)


def draw_plot(test: GalleryTest) -> np.ndarray:
    """uint8 BGR: the names that each least confidence would give, and those that are given now."""
    plot = np.full((_HEIGHT, _WIDTH, 3), 255, np.uint8)
    most = max([test.wrong_among_named or 0, *(each.wrong_among_named for each in test.curve)])
    step = max(1, math.ceil(most / 5))

    def at(wrong: float, right: float) -> tuple[int, int]:
        return round(_LEFT + (_RIGHT - _LEFT) * wrong / (5 * step)), round(_BOTTOM - (_BOTTOM - _TOP) * right / 100)

    for tick in range(6):
        x, y = at(tick * step, tick * 20)
        cv2.line(plot, (x, _TOP), (x, _BOTTOM), _GRID)
        cv2.line(plot, (_LEFT, y), (_RIGHT, y), _GRID)
        _write(plot, f"{tick * step}%", (x, _BOTTOM + 20), anchor=0.5)
        _write(plot, f"{tick * 20}%", (_LEFT - 8, y), anchor=1)
    _write(plot, "Named rightly, and the confidence that a name takes", (12, 22))
    _write(plot, "Wrong among the names given", ((_LEFT + _RIGHT) // 2, _HEIGHT - 26), anchor=0.5)
    points = [at(each.wrong_among_named, each.right) for each in test.curve]
    cv2.polylines(plot, [np.array(points, np.int32).reshape(-1, 2)], False, _CURVE, 3, cv2.LINE_AA)
    labelled: list[tuple[int, int]] = []
    marks = [(at(test.wrong_among_named or 0, test.right or 0), "now", _NOW)]
    marks += [
        (point, f"{each.least_confidence:.0%}", _CURVE)
        for point, each in zip(points, test.curve, strict=True)
        if each.least_confidence in _MARKED
    ]
    for (x, y), text, colour in marks:
        if all(math.dist((x, y), other) > _TEXT for other in labelled):
            labelled.append((x, y))
            cv2.circle(plot, (x, y), 7, colour, -1, cv2.LINE_AA)
            _write(plot, text, (x + 10, y + 14), colour)
    return plot


def _write(
    plot: np.ndarray, text: str, point: tuple[int, int], colour: tuple[int, ...] = _INK, *, anchor: float = 0
) -> None:
    """`point` is halfway up the text, and `anchor` of the way along it."""
    cover = render_text(text, _TEXT)[:, :_WIDTH, None] / 255
    left = min(max(0, round(point[0] - anchor * cover.shape[1])), _WIDTH - cover.shape[1])
    area = plot[point[1] - _TEXT // 2 :, left:][:_TEXT, : cover.shape[1]]
    area[:] = area * (1 - cover) + cover * colour
