"""The optimisers and their schedules: two for short runs, Chen's constant Adam, and Gidaris's stepped SGD."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from edgefsl.training.methods.method import Method
from edgefsl.training.recipe import Recipe
from edgefsl_runtime.errors import ModelError

_RATES = {"muon": 1e-2, "adamw": 3e-3, "adam": 1e-3, "sgd": 0.1}
_TUNING_SHARE = 0.05  # of the rate, for weights that are already trained
_PRESET_TUNING_SHARE = 1 / 6
_WARM_UP = 0.1
_GIDARIS_STEPS = ((20 / 60, 1.0), (40 / 60, 0.06), (50 / 60, 0.012), (math.inf, 0.0024))


class ScheduledOptimizer:
    """Steps the parameters that require gradients, at a rate that depends only on how far the stage has come."""

    def __init__(self, method: Method, recipe: Recipe, *, name: str, tuned: Iterable[nn.Parameter]) -> None:
        self.name, self.method = name, method
        rate, slow = recipe.rate or _RATES[name], set(tuned)
        share = _PRESET_TUNING_SHARE if method.backbone.spec.is_preset else _TUNING_SHARE
        # Muon takes only matrices, so it is given each convolution's kernel as a flat view of the same memory.
        self._matrices: dict[nn.Parameter, torch.Tensor] = {}
        groups: dict[tuple[bool, bool, bool], list[torch.Tensor]] = {}
        for parameter in filter(lambda parameter: parameter.requires_grad, method.parameters()):
            if by_muon := name == "muon" and parameter.ndim == 4:
                self._matrices[parameter] = parameter.detach().movedim(1, -1).view(len(parameter), -1)
            key = (by_muon, parameter in slow, parameter.ndim > 1)
            groups.setdefault(key, []).append(self._matrices.get(parameter, parameter))

        def settings(*, of_muon: bool) -> list[dict[str, Any]]:
            return [
                {
                    "params": parameters,
                    "peak": rate * (share if is_tuned else 1),
                    "weight_decay": {"adam": 0, "sgd": 5e-4}.get(name, 0.05 * is_matrix),
                }
                for (by_muon, is_tuned, is_matrix), parameters in groups.items()
                if by_muon == of_muon
            ]

        self.optimizers: list[torch.optim.Optimizer] = [
            torch.optim.SGD(settings(of_muon=False), momentum=0.9, nesterov=True)
            if name == "sgd"
            else torch.optim.AdamW(settings(of_muon=False), fused=True)
        ]
        if self._matrices:
            self.optimizers.append(
                torch.optim.Muon(settings(of_muon=True), momentum=0.9, adjust_lr_fn="match_rms_adamw")
            )
        self.scaler = torch.amp.GradScaler(method.device.type, enabled=method.backbone.precision == torch.float16)

    def step(self, loss: torch.Tensor, *, done: float) -> None:
        """Descend `loss`, with the share `done` of the stage behind."""
        self.method.zero_grad()
        self.scaler.scale(loss).backward()
        for kernel, matrix in self._matrices.items():
            matrix.grad = None if kernel.grad is None else kernel.grad.movedim(1, -1).reshape(matrix.shape)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * self._factor(done)
            self.scaler.step(optimizer)
        self.scaler.update()

    def state_dict(self) -> dict[str, Any]:
        return {"steps": [optimizer.state_dict() for optimizer in self.optimizers], "scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        try:
            for optimizer, saved in zip(self.optimizers, state["steps"], strict=True):
                optimizer.load_state_dict(saved)
                for parameter, moments in optimizer.state.items():
                    for name in moments.keys() - {"step"}:
                        # The fused step trusts a moment to have its parameter's size and layout in memory.
                        moments[name] = torch.empty_like(parameter).copy_(moments[name])
            if state["scaler"]:  # empty if the run began in another precision
                self.scaler.load_state_dict(state["scaler"])
        except Exception:
            raise ModelError("The unfinished run's optimiser does not fit. Remove its .resume file.") from None

    def _factor(self, done: float) -> float:
        if self.name == "sgd":
            return next(factor for end, factor in _GIDARIS_STEPS if done < end)
        return 1.0 if self.name == "adam" else min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
