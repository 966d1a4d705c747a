"""What a user could pick or write in place of edgefsl."""

import functools
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from easyfsl.methods import PrototypicalNetworks, SimpleShot
from PIL import Image
from sklearn.linear_model import LogisticRegression

from benchmarks.backbones import BACKBONES, timm_model
from benchmarks.embedded import cached_array
from benchmarks.tasks import Task
from edgefsl_runtime.common.vectors import unit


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
