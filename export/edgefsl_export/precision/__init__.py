"""Lowering the precision of a graph, to FP16 or INT8."""
