"""The light finder's training, in miniature."""

import cv2
import numpy as np
import torch

from edgefsl_export.finders.materials import Materials
from edgefsl_export.finders.scenes import scenes
from edgefsl_export.finders.training import SIDE, embed_scenes, train_head
from edgefsl_runtime.backends.ort.session import cpu_session
from edgefsl_runtime.model.finders.box_head import box_head_graph
from edgefsl_runtime.model.presets import load_model
from tests.pictures import save_photos, scene


def test_the_graph_computes_what_was_trained(tmp_path):
    cv2.imwrite(str(tmp_path / "disc.png"), cv2.circle(np.zeros((90, 90, 4), np.uint8), (45, 45), 40, (200,) * 4, -1))
    save_photos(tmp_path / "photos", [scene(1)])
    rendered = scenes(Materials(tmp_path, tmp_path / "photos", np.random.default_rng(0)), SIDE)
    examples, trunk = [next(rendered) for _ in range(4)], load_model("default")
    boxes = np.vstack([each for _, each in examples])
    assert len(boxes) and boxes.min() >= 0 and boxes.max() <= SIDE

    head = train_head(data := embed_scenes(trunk, examples, 4), epochs=3)
    _, (logits,) = cpu_session(box_head_graph(trunk, head.weights(), side=SIDE)).run(
        None, {"images": examples[0][0][None]}
    )
    with torch.no_grad():
        expected = head(*(maps[:1].float().permute(0, 3, 1, 2) for maps in data[:3]))[0, 0].flatten()
    assert np.corrcoef(logits, expected)[0, 1] > 0.999
