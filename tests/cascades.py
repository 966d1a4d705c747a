"""Watching and holding up a cascade's large network."""

import threading

from edgefsl_runtime.classifier import head
from tests.pictures import photos

OBJECTS = {name: photos(name) for name in ("orange", "can", "dice")}
ROWS = 3 * (3 + 2)  # that the large network embeds for them: each view, and each object's decoys


class LargeNetwork:
    """Counts the pictures that a recogniser's large network is given. It runs only while `free` is set."""

    def __init__(self, recognizer):
        self.pictures, self.free = 0, threading.Event()
        self._embed, recognizer.cascade.embed_large = recognizer.cascade.embed_large, self
        self.free.set()

    def __call__(self, images):
        assert self.free.wait(20), "something waited for the large network"
        self.pictures += len(images)
        return self._embed(images)


def doubt_everything(monkeypatch):
    """But for what a negative rules out."""
    monkeypatch.setattr(head, "DOUBT", (0.0, 2.0))
