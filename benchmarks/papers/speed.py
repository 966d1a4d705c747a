"""ProtoNet with Conv-4 from photo folders, in edgefsl and in easyfsl, on the same episodes' shapes in one run.

Both times include reading the photos. edgefsl's training time also includes validation and writing the checkpoint.
easyfsl runs as its own notebooks do, with a torchvision data set, its TaskSampler and Adam, and with the better of no
loader workers and one for each core. DATA is a folder with one subfolder per class.
"""

import tempfile
import time
from pathlib import Path
from unittest import mock

import torch
from easyfsl.methods import PrototypicalNetworks
from easyfsl.samplers import TaskSampler
from easyfsl.utils import evaluate as easyfsl_evaluate
from torch import nn
from torch.utils.data import DataLoader, Sampler
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.papers.runs import parser_for
from edgefsl.evaluation.run import evaluate
from edgefsl.training.learner import CheckpointLearner
from edgefsl.training.recipe import Recipe
from edgefsl.training.run import train
from edgefsl_runtime.common.parallel import core_count

WAYS, SHOTS, QUERIES = 5, 5, 5


def time_edgefsl(folder: Path, size: int, epochs: int, episodes: int, *, mixed: bool) -> tuple[float, float]:
    shape = {"ways": WAYS, "shots": SHOTS, "queries": QUERIES}
    recipe = Recipe(method="proto", backbone="conv4", size=size, epochs=epochs, mixed_precision=mixed, **shape)
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        train(folder, Path(scratch, "proto.pt"), recipe, device="cpu")
        middle = time.perf_counter()
        learner = CheckpointLearner(Path(scratch, "proto.pt"), device="cpu")
        evaluate(learner, folder, ways=[WAYS], shots=[SHOTS], queries=QUERIES, episodes=episodes)
        return middle - start, time.perf_counter() - middle


def time_easyfsl(folder: Path, size: int, epochs: int, episodes: int, *, workers: int) -> tuple[float, float]:
    def loader(tasks: int, *steps) -> DataLoader:
        normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        photos = ImageFolder(folder, transforms.Compose([*steps, transforms.ToTensor(), normalise]))
        photos.get_labels = lambda: photos.targets
        with mock.patch.object(Sampler, "__init__", return_value=None):  # easyfsl passes an argument that torch dropped
            sampler = TaskSampler(photos, n_way=WAYS, n_shot=SHOTS, n_query=QUERIES, n_tasks=tasks)
        return DataLoader(photos, batch_sampler=sampler, num_workers=workers, collate_fn=sampler.episodic_collate_fn)

    blocks = ((nn.Conv2d(c, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2)) for c in (3, 64, 64, 64))
    model = PrototypicalNetworks(nn.Sequential(*(layer for block in blocks for layer in block), nn.Flatten()))
    optimizer = torch.optim.Adam(model.parameters())
    augment = (
        transforms.RandomResizedCrop(size),
        transforms.ColorJitter(0.3, 0.3, 0.3),
        transforms.RandomHorizontalFlip(),
    )
    start = time.perf_counter()
    for support, support_labels, query, query_labels, _ in loader(100 * epochs, *augment):
        optimizer.zero_grad()
        model.process_support_set(support, support_labels)
        nn.functional.cross_entropy(model(query), query_labels).backward()
        optimizer.step()
    middle = time.perf_counter()
    easyfsl_evaluate(model, loader(episodes, transforms.Resize((size, size))), device="cpu", use_tqdm=False)
    return middle - start, time.perf_counter() - middle


def main() -> None:
    parser = parser_for(__doc__, splits=False)
    parser.add_argument("--size", type=int, default=84)
    parser.add_argument("--epochs", type=int, default=1, help="hundreds of training episodes")
    parser.add_argument("--episodes", type=int, default=100, help="test episodes")
    args = parser.parse_args()
    job = args.data, args.size, args.epochs, args.episodes
    # easyfsl goes first: edgefsl changes how the process allocates memory, which is part of what is measured.
    runs = [time_easyfsl(*job, workers=workers) for workers in (0, core_count())]
    theirs = [min(seconds) for seconds in zip(*runs, strict=True)]
    print(f"easyfsl: training {theirs[0]:.1f} s, evaluation {theirs[1]:.1f} s")
    for name, mixed in {"defaults": True, "full precision": False}.items():
        ours = time_edgefsl(*job, mixed=mixed)
        figures = (f"{own:.1f} s ({other / own:.1f}×)" for own, other in zip(ours, theirs, strict=True))
        print("edgefsl, {}: training {}, evaluation {}".format(name, *figures))


if __name__ == "__main__":
    main()
