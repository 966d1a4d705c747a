"""`Head.score` and `Decider.decide` as ONNX nodes, with the head as their weights. Each export compares the two."""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from edgefsl_runtime.classifier.confidence import CLEAR_LEAD, OWN_ROOM, RIVALS, SCALED_RANGE
from edgefsl_runtime.classifier.head import DOUBT, EVERY_OBJECT, TOP_NEGATIVES, Head

# In ONNX's text syntax, and in operators that OpenCV and OpenVINO have too. Whatever is per image is (N, 1).
_DECISION = """
    centred = Sub (embeddings, centre)
    projected = MatMul (centred, projection)
    length = ReduceL2 (projected, axis)
    divisor = Add (length, tiny)
    query = Div (projected, divisor)
    scores = MatMul (query, columns)
    top, top_classes = TopK (scores, top_count)
    best = Gather <axis = 1> (top_classes, first)
    best_number = Cast <to = 1> (best)
    floor = Gather (floors, best)
    span = Gather (spans, best)
    raw_score = Gather <axis = 1> (top, first)

    negative_scores = MatMul (query, negative_columns)
    is_own = Equal (owners, best_number)
    own = Cast <to = 1> (is_own)
    applies = Add (own, universal)
    raised = Add (negative_scores, one)
    kept = Mul (raised, applies)
    highest = ReduceMax (kept, axis)
    nearest, nearest_rows = TopK (negative_scores, negative_count)
    nearest_kept = GatherElements <axis = 1> (kept, nearest_rows)
    highest_seen = ReduceMax (nearest_kept, axis)
    last = ReduceMin (nearest, axis)
    reach = Add (last, extra_reach)
    sees_all = Greater (reach, raw_score)
    applying = Where (sees_all, highest, highest_seen)
    raw_negative = Sub (applying, one)
    is_ruled_out = Greater (raw_negative, raw_score)

    runner_up = Gather <axis = 1> (top_classes, second)
    best_row = Gather (rows, best)
    runner_up_row = Gather (rows, runner_up)
    products = Mul (best_row, runner_up_row)
    raw_twins = ReduceSum <keepdims = 0> (products, last_axis)

    raw = Concat <axis = 1> (raw_negative, raw_twins, top)
    lifted = Sub (raw, floor)
    unbounded = Div (lifted, span)
    scaled = Clip (unbounded, least_scaled, most_scaled)
    scaled_negative = Gather <axis = 1> (scaled, first)
    scaled_twins = Gather <axis = 1> (scaled, twins_column)
    score = Gather <axis = 1> (scaled, score_column)
    scaled_rival = Gather <axis = 1> (scaled, rival_column)
    ranked = Gather <axis = 1> (scaled, ranked_columns)

    room = Gather (rooms, best)
    allowed = Mul (room, score)
    excess = Sub (scaled_negative, allowed)
    rest = Sub (one, room)
    stretched = Div (excess, rest)
    signed = Concat <axis = 1> (scaled_rival, stretched, scaled_twins)
    positive = Relu (signed)
    features = Concat <axis = 1> (score, positive)
    weighed = MatMul (features, weights)
    bias = Gather (biases, best)
    odds = Add (weighed, bias)
    taught = Sigmoid (odds)
    logits = Mul (ranked, sharpness)
    shares = Softmax <axis = 1> (logits)
    share = Gather <axis = 1> (shares, first)
    product = Mul (taught, share)
    confidence = Where (is_ruled_out, zero, product)

    is_unsure = Less (confidence, least_confidence)
    is_tied = Less (share, clear_lead)
    is_low = Less (raw_score, threshold)
    untied = Where (is_tied, minus_one, best_number)
    passing = Where (is_low, minus_one, untied)
    sure = Where (is_unsure, minus_one, passing)
    number = Where (is_ruled_out, minus_one, sure)
"""
# `Head.in_doubt`, as a choice between the two stages' answers.
_CASCADE = """
    is_stranger = Less (small_confidence, least_doubt)
    is_sure = Greater (small_confidence, most_doubt)
    is_settled = Or (is_stranger, is_sure)
    number = Where (is_settled, small_number, joined_number)
    confidence = Where (is_settled, small_confidence, joined_confidence)
    scores = Where (is_settled, small_scores, joined_scores)
    both = Concat <axis = 1> (small_embeddings, large_embeddings)
    joined_embeddings = Mul (both, half_length)
"""


def decision_graph(head: Head, order: list[int], *, every_negative: bool) -> onnx.GraphProto:
    """From `embeddings` to `scores`, `confidence` and `number`, the float label, for the head's classes in `order`.

    As in `Predictor.match`, only the nearest few negatives count, unless all of those beat the best class.
    A cascade's joined head weighs `every_negative`.
    """
    decider = head.decider
    assert decider is not None
    count, weight, fixed = len(order), decider.coefficients.weights, decider.threshold is not None
    top, has_rival = min(count, 1 + RIVALS), float(count > 1)
    # A row that applies to nothing keeps the shapes whole where there is no negative.
    negatives = np.vstack([head.negatives, np.zeros_like(head.rows[:1])])
    owners = np.append(head.negative_owners, count)
    positions = np.append(np.argsort(order), [count, EVERY_OBJECT])
    weights = [
        weight["score"] + weight["margin"],
        -weight["margin"] * has_rival,
        weight["negative"] / count**0.5,
        weight["twins"] * has_rival,
    ]
    floats = {
        "centre": head.space.centre,
        "projection": head.space.projection,
        "rows": head.rows[order],
        "columns": head.rows[order].T,
        "negative_columns": negatives.T,
        "owners": [positions[owners]],
        "universal": [owners == EVERY_OBJECT],
        "extra_reach": [3 if every_negative else 0],  # more than two cosines can differ by
        "floors": decider.statistics.floor[order],
        "spans": decider.statistics.span[order],
        "rooms": OWN_ROOM * decider.statistics.outlined[order],
        "biases": np.array(decider.bias)[order],
        "weights": np.array(weights)[:, None],
        "sharpness": [decider.coefficients.sharpness],
        "least_confidence": [0 if fixed else decider.least_confidence],
        "clear_lead": [0 if fixed else CLEAR_LEAD],
        "threshold": [decider.threshold if fixed else -2],
        "least_scaled": SCALED_RANGE[0],
        "most_scaled": SCALED_RANGE[1],
        "tiny": [1e-12],
        "zero": [0],
        "one": [1],
        "minus_one": [-1],
    }
    integers = {
        "axis": [1],
        "last_axis": [2],
        "top_count": [top],
        "negative_count": [min(TOP_NEGATIVES, len(negatives))],
        "first": [0],
        "second": [min(1, top - 1)],
        "twins_column": [1],
        "score_column": [2],
        "rival_column": [2 + min(1, top - 1)],
        "ranked_columns": list(range(2, 2 + top)),
    }
    return _graph(_DECISION, floats, integers)


def cascade_graph(head: Head) -> onnx.GraphProto:
    """Joins `small_embeddings` and `large_embeddings`, and takes the `small_` or the `joined_` answers."""
    least, most = (-1, 2) if head.always_joined else DOUBT
    return _graph(_CASCADE, {"least_doubt": [least], "most_doubt": [most], "half_length": [0.5**0.5]}, {})


def _graph(nodes: str, floats: dict, integers: dict) -> onnx.GraphProto:
    graph = onnx.parser.parse_graph(f"decision () => () {{ {nodes} }}")
    for values, kind in ((floats, np.float32), (integers, np.int64)):
        graph.initializer.extend(numpy_helper.from_array(np.array(value, kind), name) for name, value in values.items())
    return graph
