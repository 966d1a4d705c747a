"""Every method learns, and computes what its paper says."""

import pytest
import torch
from torch.nn import functional

from edgefsl.evaluation.run import evaluate
from edgefsl.training.checkpoint import build_method
from edgefsl.training.learner import CheckpointLearner
from edgefsl.training.networks.backbone import Backbone
from edgefsl.training.recipe import BACKBONES
from edgefsl.training.run import train
from edgefsl.training.start import make_backbone
from edgefsl_runtime.errors import InputError
from tests.training.generated import BASE, SIZE, TEST, small

CLASSIFIER = {"epochs": 12, "batch": 32}
EPISODES = {"epochs": 1, "shots": 1, "queries": 4}
MAML = {"method": "maml", "epochs": 1, "shots": 1, "queries": 4, "batch": 1, "inner_steps": 1, "inner_rate": 0.1}
RECIPES = {
    "dynamic": {"generator_epochs": 2, **CLASSIFIER},
    "dynamic average": {"variant": "average", "generator_epochs": 2, **CLASSIFIER},
    "dynamic dot": {"variant": "dot", **CLASSIFIER},
    "imprint": {"method": "imprint", **CLASSIFIER},
    "baseline": {"method": "baseline", **CLASSIFIER},
    "baseline++": {"method": "baseline++", **CLASSIFIER},
    "matching": {"method": "matching", **EPISODES},
    "proto": {"method": "proto", **EPISODES},
    "relation": {"method": "relation", **EPISODES},
    "relation mse": {"method": "relation", "variant": "mse", **EPISODES},
    "maml": MAML,
    "maml first-order": {"variant": "first-order", **MAML},
}


def untrained(**options):
    recipe = small(**options)
    torch.manual_seed(0)
    return build_method(recipe, make_backbone(recipe, None), classes=6, ways=3)


@pytest.mark.parametrize("name", RECIPES)
def test_training_improves_accuracy_on_new_classes(name, photos, tmp_path):
    def accuracy(out, **changes):
        train(photos, tmp_path / out, small(**RECIPES[name] | changes), classes=BASE)
        learner = CheckpointLearner(tmp_path / out, device="cpu")
        return evaluate(learner, photos, classes=TEST, shots=[2], queries=5, episodes=20).results[0].accuracy.mean

    before, after = accuracy("before.pt", epochs=0, generator_epochs=0), accuracy("after.pt")
    assert after > max(before + 15, 60)


@pytest.mark.parametrize("backbone", [*BACKBONES, "timm:test_resnet"])
@pytest.mark.parametrize("method", ["imprint", "relation", "maml"])
def test_every_backbone_serves_vectors_maps_and_adaptation(backbone, method):
    model = untrained(backbone=backbone, pretrained=False, method=method, size=32, inner_steps=1).eval()
    with torch.no_grad():
        features = model.embed(torch.randn(5, 3, 32, 32))
        scores = model.score(features[None, :3, None], features[None, 3:])
    assert scores.shape == (1, 2, 3)
    assert scores.isfinite().all()


@pytest.mark.parametrize(
    ("backbone", "parameters", "features"),
    [
        ("conv4", 112_832, 1600),
        ("conv6", 186_816, 1600),
        ("resnet10", 4_905_792, 512),
        ("resnet12", 12_424_320, 640),
        ("resnet18", 11_176_512, 512),
        ("resnet34", 21_284_672, 512),
    ],
)
def test_backbones_have_the_papers_sizes(backbone, parameters, features):
    model = Backbone.create(small(backbone=backbone, size=84), last_relu=False, maps=False)
    assert sum(parameter.numel() for parameter in model.parameters()) == parameters
    assert model.feature_shape == (features,)
    assert model(torch.randn(2, 3, 84, 84)).min() < -0.1


def test_prototypes_score_by_squared_distance():
    support, query = torch.randn(2, 3, 4, 64), torch.randn(2, 5, 64)
    expected = -torch.cdist(query, support.mean(2)).square()
    torch.testing.assert_close(untrained(method="proto").score(support, query), expected)


def test_relation_module_equals_a_convolution_over_joined_maps():
    model = untrained(method="relation", size=28).eval()
    support, query = torch.randn(1, 3, 2, 64, 5, 5), torch.randn(1, 4, 64, 5, 5)
    kernel = torch.cat([model.of_class.weight, model.of_query.weight], dim=1)
    pairs = torch.stack([torch.cat([mean, maps]) for maps in query[0] for mean in support[0].mean(1)])
    expected = model.relate(functional.conv2d(pairs, kernel, padding=1)).view(1, 4, 3)
    torch.testing.assert_close(model.score(support, query), expected)


def test_matching_gives_probabilities_that_depend_on_the_whole_support():
    model = untrained(method="matching")
    support, query = torch.rand(1, 3, 2, 64), torch.rand(1, 4, 64)
    scores = model.score(support, query)
    torch.testing.assert_close(scores.exp().sum(-1), torch.ones(1, 4))
    support[:, 2] = torch.rand(2, 64)
    changed = model.score(support, query)
    assert not torch.allclose(scores[..., 0] - scores[..., 1], changed[..., 0] - changed[..., 1], atol=1e-3)


@pytest.mark.parametrize("method", ["baseline", "baseline++"])
def test_heads_fitted_side_by_side_do_not_affect_each_other(method):
    model = untrained(method=method)
    support, query = torch.rand(2, 3, 2, 64), torch.rand(2, 4, 64)
    first = model.score(support, query)[0]
    support[1] = torch.rand(3, 2, 64)
    torch.testing.assert_close(model.score(support, query)[0], first)


@pytest.mark.parametrize(("variant", "exact"), [("second-order", True), ("first-order", False)])
def test_only_second_order_maml_has_the_true_gradient(variant, exact):
    model = untrained(method="maml", variant=variant, inner_steps=2, inner_rate=0.1).double().train()
    support, query = torch.randn(1, 3, 2, 3, SIZE, SIZE).double(), torch.randn(1, 3, 3, SIZE, SIZE).double()
    weight = model.backbone.trunk[-4].weight
    direction = torch.randn_like(weight)

    def loss(step):
        weight.data += step * direction
        return functional.cross_entropy(model.score(support, query)[0], torch.arange(3))

    slope = (torch.autograd.grad(loss(0), weight)[0] * direction).sum().item()
    measured = (loss(1e-7).item() - loss(-2e-7).item()) / 2e-7
    assert (slope == pytest.approx(measured, rel=1e-3)) == exact


def test_maml_refuses_another_number_of_ways():
    with pytest.raises(InputError, match="--ways 3"):
        untrained(method="maml").score(torch.zeros(1, 4, 1, 3, SIZE, SIZE), torch.zeros(1, 2, 3, SIZE, SIZE))


def test_imprinted_weight_is_the_unit_mean_of_unit_shots():
    model = untrained(method="imprint")
    support, query = torch.randn(1, 3, 4, 64) * torch.rand(1, 3, 4, 1), torch.randn(1, 5, 64)
    weights = functional.normalize(functional.normalize(support[0], dim=-1).mean(1))
    torch.testing.assert_close(model.score(support, query)[0], 10 * functional.normalize(query[0]) @ weights.T)
