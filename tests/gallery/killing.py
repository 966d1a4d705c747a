"""Killing a process in the middle of gallery writes. The tests do it a few times, and a benchmark many."""

import json
import multiprocessing
import os
import random
import time
from functools import partial

import numpy as np

from edgefsl import Gallery
from edgefsl_runtime.classifier.view import ROWS_PER_VIEW, View
from edgefsl_runtime.enrollment.binding import choose_model
from edgefsl_runtime.gallery import history
from edgefsl_runtime.gallery.store import Member
from tests.gallery.format_1 import format_of, write_format_1


def survivors(path):
    """Each name's number of views, after reading and checking the whole file."""
    with Gallery(path) as gallery:
        gallery.verify()
        return {each.name: each.shots for each in gallery.objects()}


def kill_writers(folder, model, count):
    """Kill `count` writers, and check each time that all they acknowledged is there, the history included.

    Every fourth starts on a gallery of format 1. Yields what each was doing, and whether it left a journal.
    """
    rng, path, identity = random.Random(0), folder / "gallery.db", choose_model(model)[1]
    for number in range(count):
        if number % 4 == 0:
            record = _start_in_format_1(path, identity)
        is_old = format_of(path) == 1
        doing, *possible = _kill_writer(path, model, record, rng, at_once=is_old)
        has_journal = path.with_name("gallery.db-journal").exists()
        with Gallery(path) as gallery:
            found = [survivors(path), gallery.last_change(), gallery.last_change("redo")]
        matching = [each for each in possible if found == [each["state"], _top(each["undo"]), _top(each["redo"])]]
        assert matching, f"{found} is none of {possible}"
        record = matching[0]
        yield "migration" if format_of(path) == 1 and doing != "idle" else doing, has_journal


def _top(stack):
    return stack[-1][0] if stack else None


def _views(identity, count, size=30_000):
    return [View(os.urandom(size), np.zeros((ROWS_PER_VIEW, identity.dimension), np.float32)) for _ in range(count)]


def _start_in_format_1(path, identity):
    """Returns the record of a gallery: each name's number of views, and each step's description and earlier state."""
    for stale in path.parent.glob("gallery.db*"):
        stale.unlink()
    views = {view.digest: view for view in _views(identity, 40, 1000)}
    many = {(f"many {number}", False, digest) for number in range(20) for digest in views}
    first, second = ({(name, False, min(views))} for name in "ab")
    steps = [("enroll 20 objects", many), ("enroll a", many | first), ("rename a to b", many | second)]
    write_format_1(path, identity, steps, views)
    rest = {f"many {number}": len(views) for number in range(20)}
    undo = [["enroll 20 objects", {}], ["enroll a", rest], ["rename a to b", {**rest, "a": 1}]]
    return {"state": {**rest, "b": 1}, "undo": undo, "redo": [], "can_redo": 0, "can_undo": 2}


def _kill_writer(path, model, record, rng, *, at_once):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.gallery.killing"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_write_for_ever, args=(path, model, record, rng.random(), sender))
    process.start()
    sender.close()
    message = receiver.recv_bytes()
    deadline = time.monotonic() + rng.uniform(0, 0.02 if at_once else 0.08)
    while (left := deadline - time.monotonic()) > 0:  # a full pipe would hold the writer between two edits
        if receiver.poll(left):
            message = receiver.recv_bytes()
    process.kill()
    process.join()
    try:
        while True:
            message = receiver.recv_bytes()
    except (EOFError, OSError):
        return json.loads(message)


def _write_for_ever(path, model, record, seed, sender):
    rng, identity = random.Random(seed), choose_model(model)[1]
    with Gallery(path) as gallery:
        while True:
            doing, edit, after = _choose_edit(gallery, identity, record, rng)
            sender.send_bytes(json.dumps([doing, record, after]).encode())
            edit()
            record = after
            sender.send_bytes(json.dumps(["idle", record]).encode())


def _choose_edit(gallery, identity, record, rng):
    """What it is called, the edit, and the record after it. Undo and redo are chosen where the outcome is known."""
    state, undo, redo = record["state"], record["undo"], record["redo"]
    for stack, other, opposite in (("redo", "undo", "can_undo"), ("undo", "redo", "can_redo")):
        if record[f"can_{stack}"] and record[stack] and rng.random() < 0.35:
            *rest, (description, earlier) = record[stack]
            pushed = [*record[other], [description, state]][-history.UNDO_DEPTH :]
            counts = {f"can_{stack}": record[f"can_{stack}"] - 1, opposite: record[opposite] + 1}
            return stack, getattr(gallery, stack), {"state": earlier, stack: rest, other: pushed, **counts}
    name, new, count = rng.choice("abcd"), rng.choice("abcd"), rng.randint(1, 4)
    rest = {other: shots for other, shots in state.items() if other != name}
    if name in state and new not in state:
        description, after = f"rename {name} to {new}", {**rest, new: state[name]}
        edit = partial(gallery.rename, name, new)
    elif name in state and rng.random() < 0.5:
        description, after, edit = f"forget {name}", rest, partial(gallery.forget, name)
        if not redo and rng.random() < 0.5:
            purged = {"state": rest, "undo": [["", rest]], "redo": [], "can_undo": 0, "can_redo": 0}
            return "purge", partial(gallery.forget, name, purge=True), purged
    else:
        description, after = f"enroll {name}", {**rest, name: state.get(name, 0) + count}
        edit = partial(gallery.add, [(Member(name), view) for view in _views(identity, count)], identity)
    undo = [*undo, [description, state]][-history.UNDO_DEPTH :]
    counts = {"can_undo": min(record["can_undo"] + 1, history.UNDO_DEPTH), "can_redo": 0}
    return description.split()[0], edit, {"state": after, "undo": undo, "redo": redo, **counts}
