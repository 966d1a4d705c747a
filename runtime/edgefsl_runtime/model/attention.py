"""Gidaris and Komodakis's few-shot weight generator (CVPR 2018), as it runs on the device."""

from dataclasses import dataclass

import numpy as np

from edgefsl_runtime.common.vectors import unit
from edgefsl_runtime.errors import InputError, ModelError


@dataclass(frozen=True, eq=False)
class Generator:
    """The learnt float32 arrays, for D embedding dimensions and B base classes."""

    phi_avg: np.ndarray  # (D,) gate on the mean shot
    phi_att: np.ndarray  # (D,) gate on the attended base weights
    phi_q: np.ndarray  # (D, D) turns a shot into a query, as `phi_q @ shot`
    query_bias: np.ndarray  # (D,)
    keys: np.ndarray  # (B, D) one for each base class
    gamma: np.ndarray  # (1,) sharpness of the attention

    def __post_init__(self) -> None:
        vector = self.keys.shape[1:]
        shapes = (self.phi_avg.shape, self.phi_att.shape, self.query_bias.shape, self.phi_q.shape, self.gamma.size)
        if len(vector) != 1 or shapes != (vector, vector, vector, vector * 2, 1):
            raise ModelError("The arrays of the weight generator do not fit together; export the model again.")

    def generate(self, shots: np.ndarray, base_weights: np.ndarray) -> np.ndarray:
        """The unit (D,) class weight for (K, D) unit `shots`, given the (B, D) weights of the base classes."""
        if base_weights.shape != self.keys.shape:
            raise ModelError("The weight generator belongs to other base classes; export the model again.")
        if shots.shape[1:] != self.phi_avg.shape or len(shots) == 0:
            raise InputError(f"The generator needs one or more rows of {len(self.phi_avg)} values, not {shots.shape}.")
        # Each shot attends by itself, and the mean shot keeps its length: both are how the generator was trained.
        logits = self.gamma * (unit(shots @ self.phi_q.T + self.query_bias) @ unit(self.keys).T)
        attention = np.exp(logits - logits.max(axis=1, keepdims=True))
        attention /= attention.sum(axis=1, keepdims=True)
        attended = attention.mean(axis=0) @ unit(base_weights)
        return unit(self.phi_avg * shots.mean(axis=0) + self.phi_att * attended).astype(np.float32)
