"""What a user could pick or write in place of edgefsl."""

import functools
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import timm
import torch
from easyfsl.methods import PrototypicalNetworks, SimpleShot
from PIL import Image
from sklearn.linear_model import LogisticRegression

from benchmarks.embedded import cached_array
from benchmarks.tasks import Task
from edgefsl_runtime.common.cache import cache_folder
from edgefsl_runtime.common.vectors import unit

BACKBONES = {"MobileNetV3-L": "mobilenetv3_large_100.ra_in1k", "DINOv2-S": "vit_small_patch14_dinov2.lvd142m"}


@functools.cache
def timm_model(backbone: str) -> tuple[torch.nn.Module, Callable]:
    """The backbone at 224 px, and timm's own transform."""
    options = {"img_size": 224} if "vit" in BACKBONES[backbone] else {}
    model = timm.create_model(BACKBONES[backbone], pretrained=True, num_classes=0, **options).eval()
    config = timm.data.resolve_data_config({"input_size": (3, 224, 224)}, model=model)
    return model, timm.data.create_transform(**config)


def plain_onnx_file(backbone: str) -> Path:
    """The backbone as `torch.onnx.export` writes it, for the plain ONNX script."""
    path = cache_folder() / "benchmarks" / f"{BACKBONES[backbone]}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        example, batch = (torch.zeros(2, 3, 224, 224),), ({0: torch.export.Dim("batch")},)
        torch.onnx.export(
            timm_model(backbone)[0], example, path, dynamic_shapes=batch, external_data=False, verbose=False
        )
    return path


def plain_torch_script(backbone: str, weights: np.ndarray) -> Callable[[np.ndarray], int]:
    """timm's transform and the model in eager mode, on one BGR frame."""
    model, transform = timm_model(backbone)

    @torch.inference_mode()
    def predict(frame: np.ndarray) -> int:
        features = model(transform(Image.fromarray(frame[..., ::-1]))[None])
        return int((torch.nn.functional.normalize(features) @ torch.from_numpy(weights).T).argmax())

    return predict


def features(backbone: str, photos: Sequence[Path]) -> np.ndarray:
    @torch.inference_mode()
    def compute() -> np.ndarray:
        model, transform = timm_model(backbone)
        batches = (photos[start : start + 4] for start in range(0, len(photos), 4))
        return np.vstack(
            [model(torch.stack([transform(Image.open(p).convert("RGB")) for p in batch])) for batch in batches]
        )

    return cached_array(str([photo.resolve() for photo in photos]).encode(), BACKBONES[backbone], compute)


def _easyfsl(method: type, support: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    classifier = method(torch.nn.Identity())
    classifier.process_support_set(torch.from_numpy(support), torch.from_numpy(labels))
    return classifier(torch.from_numpy(queries)).argmax(dim=1).numpy()


def _logistic(support: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about one photo for each class
        return LogisticRegression(C=100, max_iter=1000).fit(unit(support), labels).predict(unit(queries))


METHODS = {
    "easyfsl ProtoNet": functools.partial(_easyfsl, PrototypicalNetworks),
    "easyfsl SimpleShot": functools.partial(_easyfsl, SimpleShot),
    "Nearest stored photo": lambda support, labels, queries: labels[(unit(queries) @ unit(support).T).argmax(axis=1)],
    "scikit-learn logistic probe": _logistic,
}


def top1(method: str, backbone: str, task: Task, shots: int) -> float:
    support = features(backbone, [photo for photos in task.support.values() for photo in photos])
    support = support.reshape(len(task.support), -1, support.shape[1])[:, :shots].reshape(-1, support.shape[1])
    labels = np.repeat(np.arange(len(task.support)), shots)
    return 100 * float(np.mean(METHODS[method](support, labels, features(backbone, task.queries)) == task.truth))
