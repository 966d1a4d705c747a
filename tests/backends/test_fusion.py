from collections import Counter

import numpy as np
import pytest
from onnx import helper

from edgefsl_export.probing import cosines, embed_with
from edgefsl_runtime.backends.ort.fusion import fuse_transformer, spell_out_broadcasts
from edgefsl_runtime.embedding.loading import open_embedder
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.graph.editing import GraphIndex, set_nodes
from edgefsl_runtime.model.graph.half import convert_to_half
from edgefsl_runtime.model.reference import reference_images
from tests.export.graphs import export_graph

IMAGES = list(reference_images(32))


@pytest.mark.parametrize(("half", "least"), [(False, 0.999999), (True, 0.9999)])
def test_every_block_is_fused_and_gives_the_same_vectors(vit_model, half, least):
    graph = vit_model.read_graph()
    if half:
        convert_to_half(graph)
    fuse_transformer(graph)
    counts = Counter(node.op_type for node in graph.graph.node)
    assert (counts["MultiHeadAttention"], counts["BiasGelu"], counts["SkipLayerNormalization"]) == (2, 2, 4)
    assert counts["Softmax"] == counts["Erf"] == 0
    assert cosines(embed_with(graph, IMAGES), vit_model.reference).min() > least


def test_weights_that_the_graph_transposes_are_fused_too(vit_model):
    """A preset keeps each weight as its publisher stores it."""
    graph = vit_model.read_graph()
    graph_index = GraphIndex(graph.graph)
    transposes = []
    for node in graph.graph.node:
        if node.op_type == "MatMul" and (name := node.input[1]) in graph_index.weights:
            node.input[1] = f"{name}/turned"
            stored = graph_index.add_weight(f"{name}/stored", graph_index.value(name).T)
            transposes.append(helper.make_node("Transpose", [stored], node.input[1:]))
    set_nodes(graph.graph, [*transposes, *graph.graph.node])
    fuse_transformer(graph)
    assert [node.op_type for node in graph.graph.node].count("SkipLayerNormalization") == 4
    assert cosines(embed_with(graph, IMAGES), vit_model.reference).min() > 0.999999


def test_attention_with_another_scale_is_left_alone(vit_model):
    graph = vit_model.read_graph()
    graph_index = GraphIndex(graph.graph)
    softmax = next(node for node in graph.graph.node if node.op_type == "Softmax")
    graph_index.makers[graph_index.makers[softmax.input[0]].input[0]].input[1] = graph_index.add_weight(
        "other", np.float32(0.9)
    )
    expected = embed_with(graph, IMAGES)
    fuse_transformer(graph)
    assert [node.op_type for node in graph.graph.node].count("MultiHeadAttention") == 1
    assert cosines(embed_with(graph, IMAGES), expected).min() > 0.999999


def test_a_transformer_runs_on_every_backend(vit_model, device, caplog):
    with open_embedder(vit_model, device) as backend:
        assert backend.check() > 0.999
    assert "first choice failed" not in caplog.text


def test_a_constant_on_the_left_of_a_product_is_repeated(tmp_path):
    body = "mixed = MatMul (left, maps) y = Flatten (mixed)"
    model = Model.load(export_graph(tmp_path, body, left=np.float32([[1, 2, 3, 4]])).folder)
    spell_out_broadcasts(graph := model.read_graph())
    assert "Expand" in [node.op_type for node in graph.graph.node]
    assert cosines(embed_with(graph, IMAGES), model.reference).min() > 0.999999
