"""timm's models as backbones."""

import difflib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
from torch import nn

from edgefsl_runtime.backends.ort.session import first_line
from edgefsl_runtime.errors import ModelError
from edgefsl_runtime.model.hub import is_downloaded, require_answer


@dataclass(frozen=True)
class TimmBackbone:
    """A timm model without its classifier, and the preprocessing and licence that travel with its weights."""

    module: nn.Module
    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    licence: str


def load_timm(name: str, *, size: int | None = None, checkpoint: Path | None = None) -> TimmBackbone:
    """The model with its published weights, or with those in `checkpoint`. `size` defaults to its usual input."""
    if not timm.is_model(name):
        close = difflib.get_close_matches(name.partition(".")[0], timm.list_models(), n=3)
        raise ModelError(f"timm has no model {name!r}." + (f" Did you mean {' or '.join(close)}?" if close else ""))
    try:
        config = timm.get_pretrained_cfg(name)
        options: dict[str, Any] = {"img_size": size} if size and config and config.fixed_input_size else {}
        if checkpoint is not None:
            # As "pretrained" weights, timm adapts them to another size and leaves their classifier out.
            options["pretrained_cfg_overlay"] = {"file": str(checkpoint), "custom_load": False}
        elif config and config.hf_hub_id and not is_downloaded(config.hf_hub_id):
            require_answer(config.hf_hub_id)
        module = timm.create_model(name, pretrained=True, num_classes=0, **options)
    except Exception as error:  # the hub client, safetensors and torch each have errors of their own
        origin = f"from {checkpoint}" if checkpoint else "from huggingface.co (offline, give --checkpoint)"
        raise ModelError(f"Cannot load the weights of {name} {origin}: {first_line(error)}.") from error
    settings: Any = module.pretrained_cfg
    return TimmBackbone(
        module.eval(),
        size or settings["input_size"][-1],
        settings["mean"],
        settings["std"],
        settings.get("license", ""),
    )
