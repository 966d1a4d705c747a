"""The recipe of CNOS and NIDS-Net: OWL-ViT's best boxes, named by their nearest crops under DINOv2-S."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from PIL import Image

from benchmarks.backbones import timm_model
from edgefsl_runtime.backends.ort.session import cpu_session
from edgefsl_runtime.common.parallel import core_count
from edgefsl_runtime.detection.cutout import loosened
from edgefsl_runtime.detection.learnt.proposer import detections
from edgefsl_runtime.detection.suppression import non_maximum
from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.model.finders import store
from edgefsl_runtime.model.finders.owlvit import owlvit_graph
from edgefsl_runtime.sources.photos import read_photo

_BOXES, _NEIGHBOURS, _NAMESAKES_IOU = 20, 3, 0.3
_LEAST_COSINE = 0.5


@functools.cache
def _owlvit():
    """In FP32 and with no text model, on onnxruntime."""
    words = safetensors.numpy.load_file(store.OWLVIT_FILE)["words"]
    return cpu_session(owlvit_graph(store.owlvit_weights(), words, side=store.OWLVIT_SIDE, int8=False), batch=1)


@torch.inference_mode()
def _embed(crops: Sequence[np.ndarray]) -> np.ndarray:
    model, transform = timm_model("DINOv2-S")
    batch = torch.stack([transform(Image.fromarray(resize(crop, 224)[..., ::-1])) for crop in crops])
    return torch.nn.functional.normalize(model(batch)).numpy()


def nearest_crops(support: Mapping[str, Sequence[Path]]) -> Callable[[np.ndarray], list]:
    torch.set_num_threads(core_count())
    names = list(support)
    taught = np.stack([_embed([read_photo(path) for path in paths]) for paths in support.values()])

    def find(image: np.ndarray) -> list:
        (boxes,), (logits,) = _owlvit().run(None, {"images": resize(image, store.OWLVIT_SIDE)[None]})
        found = detections(boxes * np.tile(image.shape[1::-1], 2), 1 / (1 + np.exp(-logits)), image, most=_BOXES)
        crops = [image[y1:y2, x1:x2] for x1, y1, x2, y2 in (loosened(each.box, image) for each in found)]
        scores = np.sort(taught @ _embed(crops).T, axis=1)[:, -_NEIGHBOURS:].mean(axis=1)
        best, cosines = scores.argmax(axis=0), scores.max(axis=0)
        apart = np.array([each.box for each in found]) + best[:, None] * max(image.shape)  # only namesakes overlap
        kept = non_maximum(apart, cosines, _NAMESAKES_IOU, _BOXES)
        return [(names[best[at]], found[at].box, float(cosines[at]), bool(cosines[at] > _LEAST_COSINE)) for at in kept]

    return find
