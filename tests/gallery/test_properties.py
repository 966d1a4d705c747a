"""Any sequence of edits, against a dictionary of sets."""

import functools
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from edgefsl import InputError, Recognizer
from edgefsl_runtime.classifier.view import digest_of
from edgefsl_runtime.embedding.views import Shot
from edgefsl_runtime.gallery.store import Member
from tests.gallery.test_editing import scores
from tests.pictures import scene

names = st.sampled_from(["a", "b", "10", "2"])
edits = st.one_of(
    st.tuples(st.just("enroll"), names, st.frozensets(st.integers(0, 5), min_size=1, max_size=3)),
    st.tuples(st.just("forget"), names),
    st.tuples(st.just("rename"), names, names),
    st.tuples(st.just("undo")),
)
picture = functools.cache(scene)


def expected(history, edit):
    """The history of states after `edit`, or None if it has to be refused."""
    state = history[-1]
    match edit:
        case ("enroll", name, seeds):
            state = {**state, name: state.get(name, frozenset()) | seeds}
        case ("forget", name) if name in state:
            state = {other: seeds for other, seeds in state.items() if other != name}
        case ("rename", old, new) if old in state and (new == old or new not in state):
            state = {new if other == old else other: seeds for other, seeds in state.items()}
        case ("undo",) if len(history) > 1:
            return history[:-1]
        case _:
            return None
    return history if state == history[-1] else [*history, state]


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(sequence=st.lists(edits, min_size=3, max_size=14))
def test_edits_follow_the_model_and_leave_no_trace_in_the_scores(tiny_model, sequence):
    history = [{}]
    with Recognizer(tiny_model) as edited, Recognizer(tiny_model) as fresh, Recognizer(tiny_model) as imported:
        for edit in sequence:
            action, *arguments = edit
            try:
                getattr(edited, action)(
                    *([arguments[0], map(picture, arguments[1])] if action == "enroll" else arguments)
                )
            except InputError:
                assert expected(history, edit) is None
                continue
            history = expected(history, edit)
            assert {name: set(edited.gallery.digests(Member(name))) for name in edited.labels} == {
                name: {digest_of(Shot.of(picture(seed), 32).jpeg()) for seed in seeds}
                for name, seeds in history[-1].items()
            }
        if history[-1]:
            fresh.enroll_many({name: map(picture, sorted(seeds)) for name, seeds in sorted(history[-1].items())})
            with tempfile.TemporaryDirectory() as folder:
                edited.export_gallery(Path(folder, "archive.db"))
                imported.import_gallery(Path(folder, "archive.db"))
        assert scores(edited) == scores(fresh) == scores(imported)
