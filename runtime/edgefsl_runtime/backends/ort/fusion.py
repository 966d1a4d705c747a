"""Rewrites that save onnxruntime's CUDA provider work.

On PyTorch's exports, onnxruntime's transformer optimiser fuses only the GELU. onnxscript's fuses attention too, but
leaves half of the residual norms and the slicing around each attention, and takes five times as long.
"""

import math

import numpy as np
import onnx
from onnx import NodeProto, helper

from edgefsl_runtime.backends.ort.session import cpu_session
from edgefsl_runtime.model.graph.editing import GraphIndex, attribute_of, infer_types, set_nodes

_DOMAIN = "com.microsoft"
_LARGEST_HEAD = 256  # the fused kernels take multiples of 8 up to this


def fuse_transformer(model: onnx.ModelProto) -> None:
    """Fuse attention, GELU, and residual sums with their LayerNorm, in place. Any other network is left as it is."""
    if not any(node.op_type in ("Softmax", "Erf") for node in model.graph.node):
        return
    if all(entry.domain != _DOMAIN for entry in model.opset_import):
        model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
    rewrite = _Rewrite(model)
    fusers = {"Softmax": rewrite.attention, "Erf": rewrite.gelu, "LayerNormalization": rewrite.residual_norm}
    for node in model.graph.node:
        if node.op_type in fusers:
            fusers[node.op_type](node)
    set_nodes(model.graph, [new for node in model.graph.node for new in rewrite.replaced.get(node.output[0], [node])])


def spell_out_broadcasts(model: onnx.ModelProto) -> None:
    """Repeat a constant matrix that multiplies a batch from the left, in place.

    The provider would otherwise upload three tables of pointers on every run.
    """
    graph_index, nodes = GraphIndex(model.graph), []
    products = {n.output[0] for n in model.graph.node if n.op_type == "MatMul" and n.input[0] in graph_index.weights}
    types = infer_types(model) if products else {}
    for node in model.graph.node:
        batched = node.output[0] in products and node.input[1] in types and len(types[node.input[1]].shape.dim) > 2
        if batched and len(graph_index.weights[node.input[0]].dims) == 2:
            name, ones = f"{node.output[0]}/repeated", graph_index.add_weight("edgefsl/ones", np.ones(2, np.int64))
            nodes += [
                helper.make_node("Shape", [node.input[1]], [f"{name}/batch"], end=-2),
                helper.make_node("Concat", [f"{name}/batch", ones], [f"{name}/shape"], axis=0),
                helper.make_node("Expand", [node.input[0], f"{name}/shape"], [name]),
            ]
            node.input[0] = name
        nodes.append(node)
    set_nodes(model.graph, nodes)


class _Rewrite(GraphIndex):
    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__(model.graph)
        self._model = model
        self._types = infer_types(model)
        self.replaced: dict[str, list[NodeProto]] = {}
        """What takes the place of the node with this first output. The nodes before it are then left unused."""

    def attention(self, softmax: NodeProto) -> None:
        """Everything from the reshaping of a joint q, k, v projection to the merging of the heads."""
        merge: NodeProto | None = softmax
        for operator in ("MatMul", "Transpose", "Reshape"):
            merge = merge and self.only_reader(merge.output[0], operator)
        if merge is None or (region := self._back_to_projection(merge)) is None:
            return
        source, target = region[0].input[0], merge.output[0]
        _, tokens, _, heads, head_size = self.value(region[0].input[1]).tolist()
        if source not in self._types or self._row_shape(source) != [tokens, 3 * heads * head_size]:
            return
        parts = [f"{target}/{part}" for part in "qkv"]
        thirds = self.add_weight(f"{target}/thirds", np.full(3, heads * head_size, np.int64))
        fused = [
            helper.make_node("Split", [source, thirds], parts, axis=2),
            helper.make_node("MultiHeadAttention", parts, [target], domain=_DOMAIN, num_heads=heads),
        ]
        # Models differ in scale, bias and order between these two ends, so the two forms are simply compared.
        if head_size % 8 == 0 and head_size <= _LARGEST_HEAD:
            plain, quick = (self._evaluate(nodes, source, target) for nodes in (region, fused))
            if plain.shape == quick.shape and np.abs(plain - quick).max() < 0.01 * np.abs(plain).max():
                self.replaced[target] = fused

    def gelu(self, erf: NodeProto) -> None:
        """x · (0.5 · (1 + erf(x / √2))), where x is a sum with a bias."""
        divide = self.maker(erf.input[0], "Div")
        plus_one = self.only_reader(erf.output[0], "Add")
        halve = plus_one and self.only_reader(plus_one.output[0], "Mul")
        product = halve and self.only_reader(halve.output[0], "Mul")
        if not (divide and plus_one and halve and product and divide.input[0] in product.input):
            return
        constants = ((divide, math.sqrt(2)), (plus_one, 1), (halve, 0.5))
        biased = self._with_vector(divide.input[0], "Add")
        if biased and all(self._has_constant(node, value) for node, value in constants):
            self.replaced[product.output[0]] = [helper.make_node("BiasGelu", biased, product.output, domain=_DOMAIN)]

    def residual_norm(self, norm: NodeProto) -> None:
        """LayerNorm(skip + gain · (x @ weights + bias)). The gain, if there is one, moves into the weights."""
        total = self.maker(norm.input[0], "Add")
        learnt = len(norm.input) == 3 and all(name in self.weights for name in norm.input[1:])
        if not (total and learnt and len(norm.output) == 1 and attribute_of(norm, "axis", -1) in (-1, 2)):
            return
        skip, branch = total.input
        unscaled, gain = self._with_vector(branch, "Mul") or (branch, None)
        product, bias = self._with_vector(unscaled, "Add") or ("", "")
        linear, shape = self.maker(product, "MatMul"), self._row_shape(skip)
        if not (linear and linear.input[1] in self.weights and len(shape) == 2 and all(shape)):
            return
        if shape != self._row_shape(branch) or skip in self.weights or total.output[0] in self.replaced:
            return
        weights, bias = (
            self.add_weight(f"{branch}/{part}", self.value(name) * self.value(gain)) if gain else name
            for part, name in (("weights", linear.input[1]), ("bias", bias))
        )
        self.replaced[norm.output[0]] = []
        self.replaced[total.output[0]] = [
            helper.make_node("MatMul", [linear.input[0], weights], [f"{branch}/product"]),
            helper.make_node(
                "SkipLayerNormalization",
                [f"{branch}/product", skip, *norm.input[1:], bias],
                [norm.output[0], "", "", total.output[0]],
                domain=_DOMAIN,
                epsilon=attribute_of(norm, "epsilon", 1e-5),
            ),
        ]

    def _back_to_projection(self, last: NodeProto) -> list[NodeProto] | None:
        """The nodes that `last` depends on, if they start from one Reshape to (N, tokens, 3, heads, head size)."""
        seen, starts, waiting = set(), 0, [last]
        while waiting:
            if (node := waiting.pop()).output[0] in seen:
                continue
            seen.add(node.output[0])
            if node.op_type == "Reshape" and node.input[1] in self.weights and self.weights[node.input[1]].dims == [5]:
                starts += 1
                continue
            computed = [name for name in node.input if name and name not in self.weights]
            if len(seen) > 64 or not all(name in self.makers for name in computed):
                return None
            waiting += [self.makers[name] for name in computed]
        region = [node for node in self.graph.node if node.output[0] in seen]
        return region if starts == 1 and region[0].op_type == "Reshape" else None

    def _evaluate(self, nodes: list[NodeProto], source: str, target: str) -> np.ndarray:
        element, shape = self._types[source].elem_type, [2, *self._row_shape(source)]
        graph = helper.make_graph(
            nodes,
            "attention",
            [helper.make_tensor_value_info(source, element, shape)],
            [helper.make_tensor_value_info(target, element, None)],
            [self.weights[name] for name in {name for node in nodes for name in node.input} & self.weights.keys()],
        )
        part = helper.make_model(graph, opset_imports=self._model.opset_import, ir_version=self._model.ir_version)
        noise = np.random.default_rng(0).standard_normal(shape, np.float32)
        return cpu_session(part, threads=1).run(None, {source: noise.astype(helper.tensor_dtype_to_np_dtype(element))})[
            0
        ]

    def _row_shape(self, name: str) -> list[int]:
        """The sizes after the batch axis, with 0 for one that is not known."""
        return [axis.dim_value for axis in self._types[name].shape.dim][1:] if name in self._types else []

    def _with_vector(self, name: str, operator: str) -> tuple[str, str] | None:
        """(x, vector) if `name` is `operator` of a tensor and one constant for each place on its last axis."""
        node = self.maker(name, operator)
        for tensor, vector in (node.input, node.input[::-1]) if node else ():
            if vector in self.weights and self.weights[vector].dims == (self._row_shape(tensor)[-1:] or [0]):
                return tensor, vector
        return None

    def _has_constant(self, node: NodeProto, value: float) -> bool:
        constants = [self.value(name) for name in node.input if name in self.weights]
        return len(constants) == 1 and constants[0].size == 1 and abs(constants[0].item() - value) < 1e-3
