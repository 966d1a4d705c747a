"""Any sequence of edits against a dictionary of sets: on one device, across a migration, and on two that share."""

import functools
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from edgefsl import Gallery, InputError, Recognizer
from edgefsl_runtime.embedding.views import Shot, embed_shots
from edgefsl_runtime.gallery.store import Member
from tests.gallery.format_1 import write_format_1
from tests.gallery.test_editing import scores
from tests.pictures import scene

names = st.sampled_from(["a", "b", "10", "2"])
enrolments = st.tuples(st.just("enroll"), names, st.frozensets(st.integers(0, 5), min_size=1, max_size=3))
plain_edits = st.one_of(
    enrolments, st.tuples(st.just("forget"), names), st.tuples(st.just("rename"), names, names, st.booleans())
)
edits = st.one_of(plain_edits, st.just(("undo",)), st.just(("redo",)))
picture = functools.cache(scene)
quickly = functools.partial(settings, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def stock(tiny_model):
    """The model's identity, and the view of each seed."""
    with Recognizer(tiny_model) as recognizer:
        shots = [Shot.of(picture(seed), 32) for seed in range(6)]
        return recognizer.identity, list(embed_shots(shots, recognizer.embedder))


def outcome(state, edit):
    """The state after an enrolment, a forget or a rename. None if it has to be refused."""
    match edit:
        case ("enroll", name, seeds):
            return {**state, name: state.get(name, frozenset()) | seeds}
        case ("forget", name) if name in state:
            return {other: seeds for other, seeds in state.items() if other != name}
        case ("rename", old, new, merge) if old in state and (new == old or merge or new not in state):
            rest = {other: seeds for other, seeds in state.items() if other != old}
            return {**rest, new: state[old] | rest.get(new, frozenset())}
    return None


def perform(gallery, stock, edit):
    identity, views = stock
    match edit:
        case ("enroll", name, seeds):
            gallery.add([(Member(name), views[seed]) for seed in seeds], identity)
        case ("rename", old, new, merge):
            gallery.rename(old, new, merge=merge)
        case ("purge", name):
            gallery.forget(name, purge=True)
        case (action, *arguments):
            getattr(gallery, action)(*arguments)


def state_of(gallery, stock):
    seeds = {view.digest: seed for seed, view in enumerate(stock[1])}
    return {member.name: frozenset(map(seeds.get, gallery.digests(member))) for member in gallery.counts()}


def pictures_in(state):
    return frozenset().union(*state.values())


def follow(gallery, stock, sequence, states):
    """Make the edits. `states` are those that undo leads back through, and the present one."""
    undone, edits_made = [], 0  # the states before and after each undo, and how many edits had been made by then
    for edit in sequence:
        state = states[-1]
        if not {"undo": states[1:], "redo": undone}.get(edit[0], outcome(state, edit) is not None):
            with pytest.raises(InputError):
                perform(gallery, stock, edit)
            continue
        perform(gallery, stock, edit)
        found = state_of(gallery, stock)
        if edit == ("undo",):
            undone.append((states.pop(), states[-1], edits_made))
            assert found == states[-1]
            continue
        if edit == ("redo",):
            before, after, edits_then = undone.pop()
            assert pictures_in(before) - pictures_in(after) <= pictures_in(found)
            assert found == before or edits_made > edits_then
        else:
            assert found == outcome(state, edit)
            edits_made += 1
        if found != state:
            states.append(found)
    gallery.verify()
    return states[-1]


@quickly(max_examples=40)
@given(sequence=st.lists(edits, min_size=3, max_size=20))
@example(
    [
        ("enroll", "a", frozenset([0])),
        ("undo",),
        ("enroll", "b", frozenset([1])),
        ("rename", "b", "a", False),
        ("redo",),
        ("undo",),
    ]
)
def test_edits_follow_the_model_and_leave_no_trace_in_the_scores(tiny_model, stock, sequence):
    with Recognizer(tiny_model) as edited, Recognizer(tiny_model) as fresh, Recognizer(tiny_model) as imported:
        if state := follow(edited.gallery, stock, sequence, [{}]):
            for name, seeds in sorted(state.items()):
                perform(fresh.gallery, stock, ("enroll", name, sorted(seeds)))
            with tempfile.TemporaryDirectory() as folder:
                edited.export_gallery(Path(folder, "archive.db"))
                imported.import_gallery(Path(folder, "archive.db"))
        assert scores(edited) == scores(fresh) == scores(imported)


@quickly(max_examples=30)
@given(earlier=st.lists(plain_edits, min_size=3, max_size=12), later=st.lists(edits, max_size=8))
def test_the_history_goes_on_across_a_migration(stock, earlier, later):
    identity, views = stock
    states, steps = [{}], []
    for edit in earlier:
        if (state := outcome(states[-1], edit)) not in (None, states[-1]):
            states.append(state)
            members = {(name, False, views[seed].digest) for name, seeds in state.items() for seed in seeds}
            steps.append((f"{edit[0]} {edit[1]}", members))
    with tempfile.TemporaryDirectory() as folder, Gallery(Path(folder, "gallery.db")) as gallery:
        write_format_1(gallery.path, identity, steps, {view.digest: view for view in views})
        assert state_of(gallery, stock) == states[-1]
        assert follow(gallery, stock, [*later, *[("undo",)] * 20], states) == {}


@quickly(max_examples=60)
@given(
    sequence=st.lists(
        st.tuples(st.integers(0, 1), st.one_of(edits, st.just(("send",)), st.tuples(st.just("purge"), names))),
        min_size=5,
        max_size=30,
    ),
    last=enrolments,
)
def test_two_devices_end_alike_and_keep_the_last_enrolment(stock, sequence, last):
    identity, views = stock

    def send(giver, taker):
        steps = taker.last_change(), taker.last_change("redo")
        taker.merge_ledger(giver.read_ledger({}), {view.digest: view for view in views}, identity)
        assert taker.last_change() == "" or (taker.last_change(), taker.last_change("redo")) == steps

    with Gallery() as first, Gallery() as second:
        devices = first, second
        for device, edit in sequence:
            if edit == ("send",):
                send(devices[device], devices[1 - device])
            else:
                with suppress(InputError):
                    perform(devices[device], stock, edit)
        perform(second, stock, last)
        for giver, taker in (devices, devices[::-1], devices):
            send(giver, taker)
        assert first.pairings() == second.pairings()
        assert last[2] <= state_of(first, stock)[last[1]]
        for gallery in devices:
            gallery.verify()
