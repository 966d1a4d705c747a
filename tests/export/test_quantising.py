import shutil

import numpy as np
import pytest
from onnx import TensorProto

from edgefsl import GalleryError, InputError, ModelError, Recognizer
from edgefsl_export import convert_model
from edgefsl_export.precision import quantising
from edgefsl_export.probing import cosines, embed_with
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.graph.editing import GraphIndex
from edgefsl_runtime.model.graph.int8 import centre_activations, float_biases
from edgefsl_runtime.model.reference import reference_images
from tests.export.graphs import FILTERS, export_graph
from tests.pictures import save_photos, scene

RNG = np.random.default_rng(0)
MIX = RNG.normal(0, 0.3, (8, 8, 1, 1)).astype(np.float32)
UNEVEN = np.float32([1000, 1, 1, 1, 1, 1, 1, 1]).reshape(8, 1, 1, 1)


@pytest.fixture(scope="module")
def int8_report(cnn_report, photos, tmp_path_factory):
    return convert_model(cnn_report.folder, tmp_path_factory.mktemp("int8") / "model", precision="int8", photos=photos)


def test_weights_are_int8_for_each_channel_and_the_report_says_what_it_cost(int8_report):
    graph_index = GraphIndex(Model.load(int8_report.folder).read_graph().graph)
    for convolution in (node for node in graph_index.graph.node if node.op_type == "Conv"):
        levels, scales, _ = map(graph_index.value, graph_index.makers[convolution.input[1]].input)
        assert (levels.dtype, scales.shape) == (np.int8, levels.shape[:1])
        assert (np.abs(levels).max(axis=(1, 2, 3)) == 64).all()
    assert (int8_report.layers, int8_report.float_layers, int8_report.images) == (4, 0, 20)
    assert 0.99 < int8_report.mean_cosine < 1
    assert all(words in str(int8_report) for words in ("cosine     lowest", "% agree", "the speed of FP32"))


def test_a_transformers_linear_layers_are_quantised(vit_model, photos, tmp_path):
    report = convert_model(vit_model.folder, tmp_path / "out", precision="int8", photos=photos)
    assert report.layers == 9
    assert report.float_layers < 3


def test_a_gallery_made_in_fp32_refuses_the_int8_build(cnn_report, int8_report, tmp_path):
    with Recognizer(cnn_report.folder, tmp_path / "shop.db", "cpu") as recognizer:
        recognizer.enroll("a", scene(0))
    with pytest.raises((GalleryError, ModelError), match="gallery reembed"):
        Recognizer(int8_report.folder, tmp_path / "shop.db", "cpu")


def test_the_form_for_gpus_gives_nearly_the_same_vectors(int8_report):
    model = Model.load(int8_report.folder)
    float_biases(graph := model.read_graph())
    centre_activations(graph)
    assert not {TensorProto.UINT8, TensorProto.INT32} & {tensor.data_type for tensor in graph.graph.initializer}
    assert cosines(embed_with(graph, list(reference_images(32))), model.reference).min() > 0.99


def export_uneven(folder, photos):
    """The second layer gives one channel a thousand times the others' size, and the third takes that back."""
    body = "wide = Conv (maps, up) even = Conv (wide, down) y = Flatten (even)"
    down = MIX / UNEVEN.reshape(1, 8, 1, 1)
    return export_graph(folder, body, precision="int8", photos=photos, up=MIX * UNEVEN, down=down)


def test_layers_with_uneven_channels_stay_in_float(tmp_path, photos):
    report = export_uneven(tmp_path, photos)
    assert (report.layers, report.float_layers) == (3, 2)
    assert report.mean_cosine > 0.99


def test_under_the_floor_the_export_fails(tmp_path, photos, monkeypatch):
    with pytest.raises(ModelError, match="No layer of this model"):
        body, back = "even = Div (maps, back) y = Flatten (even)", UNEVEN.reshape(8, 1, 1)
        export_graph(tmp_path, body, precision="int8", photos=photos, filters=FILTERS * UNEVEN, back=back)
    monkeypatch.setattr(quantising, "_BUDGET", 2)
    with pytest.raises(ModelError, match=r"mean cosine is 0.*, under 0.98"):
        export_uneven(tmp_path, photos)
    assert not (tmp_path / "int8").exists()


UNFIT = {
    "black": [np.zeros((64, 64, 3), np.uint8)] * 20,
    "plain colours": [np.full((64, 64, 3), (12 * step, 90, 200), np.uint8) for step in range(20)],
    "noise": list(RNG.integers(0, 256, (20, 32, 32, 3), np.uint8)),
    "one photo": [scene(0)] * 20,
    "none": None,
}


@pytest.mark.parametrize("kind", UNFIT)
def test_real_photos_are_required(cnn_report, tmp_path, kind):
    folder = UNFIT[kind] and save_photos(tmp_path / "photos", UNFIT[kind])[0].parent
    with pytest.raises(InputError, match=r"real photos.*--photos"):
        convert_model(cnn_report.folder, tmp_path / "out", precision="int8", photos=folder)
    assert not (tmp_path / "out").exists()


def test_a_photo_that_cannot_be_read_is_named_and_skipped(cnn_report, photos, tmp_path, caplog):
    (shutil.copytree(photos, tmp_path / "photos") / "empty.jpg").touch()
    assert convert_model(cnn_report.folder, tmp_path / "out", photos=tmp_path / "photos").images == 40
    assert "empty.jpg" in caplog.text
