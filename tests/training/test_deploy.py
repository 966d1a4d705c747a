"""From a checkpoint to the runtime, and from a gallery back into training."""

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from edgefsl import Recognizer
from edgefsl.evaluation.deployed import RuntimeLearner
from edgefsl.evaluation.folders import ClassPhotos
from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.deploy import export_checkpoint
from edgefsl.training.learner import CheckpointLearner
from edgefsl.training.run import train
from edgefsl_runtime.errors import InputError, ModelError
from tests.training.generated import BASE, TEST, VALIDATION, small


def named_rightly(recognizer, found):
    best = [prediction.candidates[0].label for prediction in recognizer.predict_batch(found.paths)]
    return np.mean(np.array(best) == np.array(found.names)[found.labels])


@pytest.mark.parametrize("weights", ["attention", "imprint"])
def test_base_classes_need_no_enrolling_and_survive_it(weights, exported, photos, unseen):
    with Recognizer(exported, weights=weights) as recognizer:
        assert named_rightly(recognizer, ClassPhotos.find(unseen, BASE)) > 0.9
        recognizer.enroll_many({name: sorted((photos / name).iterdir())[:5] for name in TEST})
        assert named_rightly(recognizer, ClassPhotos.find(unseen, BASE)) > 0.8
        assert named_rightly(recognizer, ClassPhotos.find(unseen, TEST)) > 0.6


@pytest.mark.parametrize(("weights", "shots"), [("attention", 1), ("attention", 7), ("imprint", 3)])
def test_the_model_folder_scores_as_the_checkpoint_does(weights, shots, dynamic, exported, photos):
    paths = ClassPhotos.find(photos, TEST[:3]).paths
    support, query = np.arange(60).reshape(1, 3, 20)[:, :, :shots], np.arange(10, 60, 4)[None]
    learner = CheckpointLearner(dynamic, device="cpu", weights=weights)
    expected = learner.show(paths)(support, query, with_base=True) / learner.method.scale.item()
    with Recognizer(exported, device="cpu") as recognizer:
        assert recognizer.model.manifest.scale == pytest.approx(learner.method.scale.item())
        scores = RuntimeLearner(recognizer, weights=weights, metric=False).show(paths)(support, query, with_base=True)
    np.testing.assert_allclose(scores, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("rule", [{"weights": "imprint"}, {"weights": "attention"}, {"metric": False, "augment": True}])
def test_evaluation_scores_as_a_recognizer_that_was_really_taught(rule, exported, photos):
    paths = ClassPhotos.find(photos, TEST[:3]).paths
    support, query = np.arange(60).reshape(3, 20)[:, :2], np.arange(10, 60, 4)
    with Recognizer(exported, device="cpu", candidates=20, **rule) as recognizer:
        scores = RuntimeLearner(recognizer, **rule).show(paths)(support[None], query[None], with_base=True)[0]
        recognizer.enroll_many({name: [paths[shot] for shot in row] for name, row in zip(TEST, support, strict=False)})
        predictions = recognizer.predict_batch([paths[photo] for photo in query])
    real = [{each.label: each.score for each in prediction.candidates} for prediction in predictions]
    # A gallery stores its vectors in 16 bits.
    np.testing.assert_allclose(scores, [[row[name] for name in BASE + TEST[:3]] for row in real], atol=5e-3)


@pytest.mark.parametrize(("val_classes", "margin"), [(None, 50 / 28**0.5), (VALIDATION, 0)])
def test_auto_takes_the_rule_that_was_better_in_validation(val_classes, margin, dynamic, photos, tmp_path):
    recipe = small(epochs=0, generator_epochs=1)
    made = train(photos, tmp_path / "m.pt", recipe, classes=BASE, val_classes=val_classes, start_from=dynamic)
    assert min(made.validation["imprint"], made.validation["attention"]) > 50
    lead = made.validation["attention"] - made.validation["imprint"]
    assert made.preferred_weights == ("attention" if lead > margin else "imprint")


def test_the_preference_reaches_the_model_folder(dynamic, exported):
    with Recognizer(exported) as recognizer:
        assert RuntimeLearner(recognizer).rule.attention == (Checkpoint.load(dynamic).preferred_weights == "attention")


def test_a_checkpoint_is_exported_only_at_its_own_size(dynamic, tmp_path):
    with pytest.raises(InputError, match="trained at 16 px"):
        export_checkpoint(dynamic, tmp_path / "model", size=32)


def test_a_method_without_class_weights_exports_its_class_means(published, photos, tmp_path):
    recipe = small(method="proto", backbone=published, size=32, freeze=True, epochs=1, queries=2)
    trained = train(photos, tmp_path / "proto.pt", recipe, classes=BASE[:5])
    with Recognizer(export_checkpoint(tmp_path / "proto.pt", tmp_path / "model").folder) as recognizer:
        assert (recognizer.labels, recognizer.model.generator) == (BASE[:5], None)
        first = trained.evidence["embeddings"][trained.evidence["labels"] == 0]
        np.testing.assert_allclose(recognizer.model.base.weights[0], normalize(first.mean(0), dim=0), atol=1e-5)


@pytest.mark.parametrize("method", ["matching", "relation", "maml"])
def test_methods_without_a_fixed_embedding_are_refused(method, photos, tmp_path):
    train(photos, tmp_path / "model.pt", small(method=method, epochs=0), classes=BASE[:5])
    with pytest.raises(ModelError, match=f"{method} model cannot be exported.*no fixed embedding"):
        export_checkpoint(tmp_path / "model.pt", tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_fine_tuning_on_a_gallery_starts_from_known_and_imprinted_weights(dynamic, exported, photos, tmp_path):
    options = {"classes": BASE[1:], "start_from": dynamic, "gallery": tmp_path / "shop.db", "device": "cpu"}
    with pytest.raises(InputError, match="no objects"):
        train(photos, tmp_path / "start.pt", small(method="imprint"), **options)
    with Recognizer(exported, tmp_path / "shop.db") as recognizer:
        recognizer.enroll("new", photos / TEST[0] / "000.png")
    start = train(photos, tmp_path / "start.pt", small(method="imprint", epochs=0, mixed_precision=False), **options)
    assert start.classes == (*BASE[1:], "new")
    assert torch.equal(start.method.rows[:-1], Checkpoint.load(dynamic).method.rows[1:])
    torch.testing.assert_close(start.method.rows[-1], start.evidence["embeddings"][-1])
    tuned = train(photos, tmp_path / "tuned.pt", small(method="imprint", epochs=1), **options)
    assert not torch.equal(tuned.method.backbone.trunk[0].weight, start.method.backbone.trunk[0].weight)
