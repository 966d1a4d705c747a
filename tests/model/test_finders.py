"""OWL-ViT's graph and its download, with a tiny network of the same form."""

import io
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy

from edgefsl import ModelError
from edgefsl_runtime.backends.ort.session import cpu_session
from edgefsl_runtime.model import hub
from edgefsl_runtime.model.finders import store
from edgefsl_runtime.model.finders.owlvit import owlvit_graph
from edgefsl_runtime.model.graph.half import convert_to_half
from edgefsl_runtime.model.reference import reference_images


def tiny_weights(width=128):
    rng, tower = np.random.default_rng(0), "owlvit.vision_model"
    block = f"{tower}.encoder.layers.0"
    linear = {f"{block}.self_attn.{part}_proj": width for part in ("q", "k", "v", "out")}
    linear |= dict.fromkeys((f"{block}.mlp.fc1", f"{block}.mlp.fc2", "box_head.dense0", "box_head.dense1"), width)
    linear |= {"box_head.dense2": 4, "class_head.dense0": 8, "class_head.logit_shift": 1, "class_head.logit_scale": 1}
    shapes = {f"{name}.weight": (rows, width) for name, rows in linear.items()}
    shapes |= {f"{name}.bias": (rows,) for name, rows in linear.items()}
    shapes |= {
        f"{tower}.embeddings.class_embedding": (width,),
        f"{tower}.embeddings.patch_embedding.weight": (width, 3, 32, 32),
        f"{tower}.embeddings.position_embedding.weight": (10, width),
    }
    weights = {name: rng.normal(0, 0.08, shape).astype(np.float32) for name, shape in shapes.items()}
    for name in (
        f"{tower}.pre_layernorm",
        f"{tower}.post_layernorm",
        "layer_norm",
        *(f"{block}.layer_norm{n}" for n in "12"),
    ):
        weights |= {f"{name}.weight": np.ones(width, np.float32), f"{name}.bias": np.zeros(width, np.float32)}
    return weights


WEIGHTS = tiny_weights()


def test_int8_and_fp16_agree_with_fp32():
    full, half, int8 = (owlvit_graph(WEIGHTS, np.eye(2, 8, dtype="f"), side=128, int8=each) for each in (0, 0, 1))
    convert_to_half(half)
    (boxes, logits), *others = (
        cpu_session(each).run(None, {"images": reference_images(128)}) for each in (full, half, int8)
    )
    assert boxes.shape == (4, 16, 4)
    for other_boxes, other_logits in others:
        assert abs(other_boxes - boxes).max() < 0.03
        assert 0 < abs(other_logits - logits).max() < 0.1 * np.ptp(logits)


@pytest.fixture
def published(monkeypatch, tmp_path):
    """The publisher's file, which has a text model too. `read` counts the bytes that were taken from it."""
    state = SimpleNamespace(read=0, data=safetensors.numpy.save(WEIGHTS | {"owlvit.text_model.x": np.ones(10**6, "f")}))

    class Remote(io.BytesIO):
        def read(self, size):
            state.read += size
            return super().read(size)

    files = SimpleNamespace(open=lambda address, block_size: Remote(state.data))
    monkeypatch.setenv("EDGEFSL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(store, "OWLVIT", replace(store.OWLVIT, repository="some/model", sha256=hub.digest_of(WEIGHTS)))
    monkeypatch.setattr(hub.import_hub(), "HfFileSystem", lambda token: files, raising=False)
    monkeypatch.setattr(hub, "require_answer", lambda *_: None)
    return state


def test_only_the_image_half_is_fetched_and_once(published, tmp_path):
    copy = store.pull_owlvit(tmp_path / "copy")
    assert 0 < (read := published.read) < len(published.data) - 3.9e6
    assert store.owlvit_weights(copy).keys() == store.owlvit_weights().keys() == WEIGHTS.keys()
    assert published.read == read


def test_a_damaged_cache_is_mended_and_a_damaged_copy_is_refused(published, tmp_path):
    copy = store.pull_owlvit(tmp_path / "copy")
    for file in (store.owlvit_file(), store.owlvit_file(copy)):
        file.write_bytes(file.read_bytes()[:-4] + b"junk")
    assert hub.digest_of(store.owlvit_weights()) == store.OWLVIT.sha256
    with pytest.raises(ModelError, match="damaged"):
        store.owlvit_weights(copy)


@pytest.mark.parametrize("spoil", [lambda data: data[:9000], lambda data: data[:-4] + b"junk"], ids=["cut", "altered"])
def test_a_bad_download_is_not_kept(published, spoil):
    published.data = spoil(published.data)
    with pytest.raises(ModelError, match="models pull"):
        store.owlvit_weights()
    assert not store.owlvit_file().exists()
