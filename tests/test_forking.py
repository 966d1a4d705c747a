"""A recogniser that a child process inherits, as under multiprocessing or `gunicorn --preload`."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, signal, sys, edgefsl
from edgefsl_runtime.imaging.synthetic import everyday_scenes

images = list(everyday_scenes(32, 64, seed=0))
with edgefsl.Recognizer(sys.argv[1], sys.argv[2]) as parent:
    parent.enroll("one", images[:4])
    parent.predict_batch(images)
    if os.fork() == 0:
        signal.alarm(20)
        for use in (lambda: parent.predict_batch(images), lambda: parent.enroll("two", images[5])):
            try:
                use()
            except edgefsl.EdgeFSLError as error:
                print(error)
        with edgefsl.Recognizer(sys.argv[1], sys.argv[2]) as child:
            child.enroll("three", images[6])
            child.predict_batch(images)
        sys.exit()
    print(os.wait()[1], len(parent.predict_batch(images)))
    parent.refresh()
    print(*parent.labels)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_is_told_of_the_fork_and_can_make_its_own(tiny_model, tmp_path):
    command = [sys.executable, "-c", SCRIPT, tiny_model, tmp_path / "gallery.db"]
    *refusals, status, labels = subprocess.check_output(command, text=True).splitlines()
    assert ["before a fork" in line for line in refusals] == [True, True]
    assert (status, labels) == ("0 32", "one three")
