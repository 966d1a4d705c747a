import pytest

from edgefsl import DeviceError
from edgefsl_runtime.backends.ort.cuda import CudaBackend
from edgefsl_runtime.backends.tensorrt.backend import TensorRtBackend
from edgefsl_runtime.embedding.loading import open_embedder
from edgefsl_runtime.embedding.selftest import random_head, self_test
from tests.pictures import scene


@pytest.fixture(params=[("cuda", CudaBackend), ("tensorrt", TensorRtBackend)], ids=lambda pair: pair[0])
def embedder(request, model):
    name, kind = request.param
    request.getfixturevalue(f"host_{name}")
    with open_embedder(model, name) as embedder:
        assert isinstance(embedder.backend, kind)
        yield embedder


def test_only_growth_and_new_batch_buckets_record_again(embedder, monkeypatch):
    recorded, record = [], embedder.backend._record
    monkeypatch.setattr(embedder.backend, "_record", lambda batch, head: recorded.append(batch) or record(batch, head))
    for classes, count in [(3, 1), (4, 1), (64, 1), (64, 5), (10, 8), (65, 1), (128, 1), (3, 1), (3, 39)]:
        embedder.rank([scene(0, 32)] * count, random_head(48, classes))
    assert recorded == [1, 8, 1, 32]


def test_a_gallery_that_keeps_growing_leaves_few_cuda_sessions(model, host_cuda):
    with open_embedder(model, "cuda") as embedder:
        for classes in (10, 100, 200, 400, 800, 10):
            head = random_head(48, classes)
            best = embedder.rank([scene(0, 32)], head).classes[0, 0]
            assert best == head.score(embedder.embed([scene(0, 32)])).argmax()
        assert len(embedder.backend._slots) == 3


def test_the_self_test_catches_a_head_that_is_not_swapped(embedder, monkeypatch):
    overwrite, first = embedder.backend._overwrite, {}
    monkeypatch.setattr(
        embedder.backend,
        "_overwrite",
        lambda buffer, array: overwrite(buffer, array if array.ndim == 4 else first.setdefault(id(buffer), array)),
    )
    with pytest.raises(DeviceError, match=r"is wrong on .*head"):
        self_test(embedder)


def test_an_interrupted_swap_is_done_again(embedder, monkeypatch):
    old, images, overwrite = random_head(48, 3), [scene(0, 32)], embedder.backend._overwrite
    expected = embedder.rank(images, old).scores

    def interrupt(buffer, array):
        overwrite(buffer, array)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(embedder.backend, "_overwrite", interrupt)
        embedder.rank(images, random_head(48, 3, seed=1))
    assert (embedder.rank(images, old).scores == expected).all()


def test_a_closed_backend_says_so(embedder):
    embedder.close()
    with pytest.raises(DeviceError, match="closed"):
        embedder.embed([scene(0, 32)])
