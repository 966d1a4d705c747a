"""The weight generator: the same in PyTorch and NumPy, and blind to the classes it is asked to invent."""

from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.networks.generator import AttentionGenerator, AveragingGenerator
from edgefsl.training.run import train
from edgefsl_runtime.errors import InputError, ModelError
from edgefsl_runtime.model.attention import Generator
from tests.training.generated import BASE, small


@pytest.mark.parametrize("kind", [AttentionGenerator, AveragingGenerator])
@pytest.mark.parametrize("shots", [1, 2, 5, 40])
@torch.no_grad()
def test_numpy_agrees_with_pytorch(kind, shots):
    torch.manual_seed(shots)
    generator = kind(96, 12)
    for parameter in generator.parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    support, base = torch.randn(shots, 96), torch.randn(12, 96)
    expected = normalize(generator(support[None, None], base, None)[0])[0]
    weight = Generator(**asdict(generator.to_numpy())).generate(normalize(support).numpy(), base.numpy())
    assert weight.dtype == np.float32
    np.testing.assert_allclose(weight, expected, atol=1e-5, rtol=0)


def test_fake_novel_classes_leave_the_rows_the_values_and_the_keys(dynamic):
    method = Checkpoint.load(dynamic).method
    support, query, classes = torch.randn(2, 2, 3, 64), torch.randn(2, 4, 64), torch.tensor([[0, 1], [2, 3]])
    before = method.score_fake_novel(support, query, classes)
    with torch.no_grad():
        method.rows[:2], method.generator.keys[:2] = support[0, :, 0], support[0, :, 1]
    after = method.score_fake_novel(support, query, classes)
    assert (before[0, :, :2] == -torch.inf).all()
    assert torch.equal(before[0], after[0])
    # The other episode of the batch still has those two classes, and its generated weights draw on them.
    assert not torch.allclose(before[1, :, -2:], after[1, :, -2:])


def test_second_stage_trains_generator_weights_and_scale_but_not_the_backbone(dynamic, photos, tmp_path):
    def state(out, epochs):
        recipe = small(epochs=0, generator_epochs=epochs)
        return train(photos, tmp_path / out, recipe, classes=BASE, start_from=dynamic).method.state_dict()

    before, after = state("before.pt", 0), state("after.pt", 1)
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if not name.startswith("backbone.")}
    assert torch.equal(before["rows"], Checkpoint.load(dynamic).method.rows)


def test_arrays_that_do_not_belong_together_are_refused():
    generator = AttentionGenerator(8, 3).to_numpy()
    with pytest.raises(ModelError, match="do not fit"):
        replace(generator, phi_q=np.eye(7))
    with pytest.raises(ModelError, match="other base classes"):
        generator.generate(np.ones((1, 8)), np.ones((4, 8)))
    with pytest.raises(InputError, match="one or more rows"):
        generator.generate(np.ones((0, 8)), np.ones((3, 8)))
