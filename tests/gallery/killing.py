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
from edgefsl_runtime.gallery.store import Member
from edgefsl_runtime.gallery.transfer import read_views


def survivors(path):
    """Each name's number of views, after reading and checking every one."""
    with Gallery(path) as gallery:
        names = [member.name for member, _ in read_views(gallery)]
        counts = {each.name: each.shots for each in gallery.objects()}
        with gallery.database.reading() as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert counts == {name: names.count(name) for name in names}
    return counts


def kill_writer(path, model, state, rng):
    """Let a process edit the gallery, kill it at a random moment, and return the states that may be found."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["edgefsl_runtime.enrollment.binding"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_write_for_ever, args=(path, model, state, rng.random(), sender))
    process.start()
    sender.close()
    messages = [receiver.recv_bytes()]
    time.sleep(rng.uniform(0, 0.08))
    process.kill()
    process.join()
    try:
        while True:
            messages.append(receiver.recv_bytes())
    except EOFError:
        return json.loads(messages[-1])


def _write_for_ever(path, model, state, seed, sender):
    rng, identity = random.Random(seed), choose_model(model)[1]
    vectors = np.zeros((ROWS_PER_VIEW, identity.dimension), np.float32)
    with Gallery(path) as gallery:
        while True:
            name, new, count = rng.choice("abcd"), rng.choice("abcd"), rng.randint(1, 4)
            rest = {other: shots for other, shots in state.items() if other != name}
            if name in state and new not in state:
                after, edit = {**rest, new: state[name]}, partial(gallery.rename, name, new)
            elif name in state and rng.random() < 0.5:
                after, edit = rest, partial(gallery.forget, name, purge=rng.random() < 0.5)
            else:
                views = [(Member(name), View(os.urandom(30_000), vectors)) for _ in range(count)]
                after, edit = {**rest, name: state.get(name, 0) + count}, partial(gallery.add, views, identity)
            sender.send_bytes(json.dumps([state, after]).encode())
            edit()
            state = after
            sender.send_bytes(json.dumps([state]).encode())
