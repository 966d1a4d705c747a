"""Making the finders' arrays that the package holds.

    python -m edgefsl_export.finders light DRAWINGS PHOTOS
    python -m edgefsl_export.finders accurate

DRAWINGS is a folder of PNG clip art with transparent grounds, and PHOTOS one of a few photos to cut textures from.
`accurate` needs the `transformers` package, whose OWL-ViT gives the words and the reference for our own graph.

The shipped `light` was trained on 5,000 scenes. The drawings were Open Clip Art's (public domain): the folders animals,
containers, education, electronics, food, office, plants, science, tools, transportation and unsorted of Debian's
`openclipart-png`. The photos were scikit-image's astronaut, brick, camera, chelsea, coffee, grass, gravel, ihc and
rocket (CC0, or with no known restrictions).
"""

import importlib
import sys
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from edgefsl_export.finders.materials import Materials
from edgefsl_export.finders.scenes import scenes
from edgefsl_export.finders.training import SIDE, embed_scenes, train_head
from edgefsl_runtime.backends.ort.session import cpu_session
from edgefsl_runtime.detection.learnt.proposer import reference_picture
from edgefsl_runtime.model.finders import store
from edgefsl_runtime.model.finders.box_head import box_head_graph
from edgefsl_runtime.model.finders.owlvit import CENTRES_TO_CORNERS, MEAN, STD
from edgefsl_runtime.model.layout import IMAGES
from edgefsl_runtime.model.presets import load_model

_SCENES, _EPOCHS = 5000, 4  # longer training fits the rendering, and does worse on photos
_WORDS = ["an object", "a product", "a package", "an item"]


def make_light(drawings: str, photos: str) -> None:
    materials = Materials(Path(drawings), Path(photos), np.random.default_rng(0))
    data = embed_scenes(load_model(store.TRUNK), scenes(materials, SIDE), _SCENES)
    save_light(train_head(data, epochs=_EPOCHS).weights())


def save_light(weights: dict[str, np.ndarray]) -> None:
    references = {}
    for side in store.BOX_HEAD_SIDES:
        session = cpu_session(box_head_graph(load_model(store.TRUNK), weights, side=side))
        (boxes,), (logits,) = session.run(None, {IMAGES: reference_picture(side)[None]})
        references[f"reference.{side}"] = np.column_stack([boxes, logits]).astype(np.float16)
    store.BOX_HEAD_FILE.write_bytes(safetensors.numpy.save(weights | references))


@torch.no_grad()
def make_accurate() -> None:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    transformers = importlib.import_module("transformers")
    source = {"pretrained_model_name_or_path": store.OWLVIT.repository, "revision": store.OWLVIT.revision}
    model = transformers.OwlViTForObjectDetection(transformers.AutoConfig.from_pretrained(**source)).eval()
    file = hf_hub_download(store.OWLVIT.repository, "model.safetensors", revision=store.OWLVIT.revision)
    assert not model.load_state_dict(load_file(file), strict=False).missing_keys
    tokenizer = transformers.AutoTokenizer.from_pretrained(**source)
    pixels = (reference_picture(store.OWLVIT_SIDE)[None, ..., ::-1] / 255 - MEAN) / STD
    output = model(
        **tokenizer(_WORDS, padding="max_length", max_length=16, return_tensors="pt"),
        pixel_values=torch.from_numpy(pixels).float().permute(0, 3, 1, 2),
    )
    reference = np.column_stack([output.pred_boxes[0].numpy() @ CENTRES_TO_CORNERS, output.logits[0].amax(1).numpy()])
    store.OWLVIT_FILE.write_bytes(
        safetensors.numpy.save({"words": output.text_embeds[0].numpy(), "reference": reference})
    )


if __name__ == "__main__":
    if sys.argv[1] == "light":
        make_light(*sys.argv[2:])
    else:
        make_accurate()
