import numpy as np
import pytest

from edgefsl import Candidate, Prediction, Result
from edgefsl_runtime.display.overlay import annotate


def drawn(label, box, size_wh=(640, 360)):
    prediction = Prediction(label, 0.5, box, (Candidate(label, 0.5),), confidence=0.9, status="named")
    return annotate(Result("clip", 0, 0, [prediction], np.zeros((*size_wh[::-1], 3), np.uint8)))


@pytest.mark.parametrize("label", ["Käse", "M6/20 #2+", "<b>x</b>", "=1+1", "苹果"])
def test_a_label_at_the_edge_is_drawn_whole(label):
    def lettering(image):
        return np.count_nonzero(image.min(axis=2) > 200)

    assert lettering(drawn(label, (630, 350, 640, 360))) == lettering(drawn(label, (100, 100, 110, 110))) > 0


def test_a_frame_may_be_smaller_than_its_label():
    assert drawn("x" * 200, (0, 0, 5, 5), (5, 5)).shape == (5, 5, 3)
