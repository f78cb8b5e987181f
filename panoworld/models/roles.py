"""Student, critic and teacher as one frozen model: the first two are LoRAs on it, and the teacher is neither."""

import re
import warnings
from collections.abc import Mapping
from typing import Any, Literal

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

Adapter = Literal["student", "critic"]
_LAYERS = r"(backbone\.blocks|dprc|gma)\.\d+\.(.*\.)?(to_q|to_k|to_v|to_held|to_out(\.0)?|net\.0\.proj|net\.2)"


def add_adapter(model: nn.Module, name: Adapter, rank: int) -> None:
    """A LoRA on the blocks and both branches, which starts as no change."""
    linear = [path for path, module in model.named_modules() if isinstance(module, nn.Linear | LoraLayer)]
    targets = [path for path in linear if re.fullmatch(_LAYERS, path)]
    with warnings.catch_warnings(action="ignore"):  # peft warns of a second adapter
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=targets), model, name)


def adapter_of(parameter_name: str) -> str | None:
    """Whose a parameter is, if it is an adapter's."""
    return next((name for name in ("student", "critic") if parameter_name.endswith(f".{name}.weight")), None)


def play(model: nn.Module, role: Adapter | Literal["teacher"]) -> None:
    """Make the model's next forwards, and whatever a backward pass recomputes, those of `role`."""
    layer: Any
    for layer in model.modules():
        if isinstance(layer, LoraLayer):
            # peft's own setter would also freeze the other adapter, under an optimiser that holds both.
            layer._active_adapter = [] if role == "teacher" else [role]


@torch.no_grad()
def merge_adapter(model: nn.Module, name: Adapter, weights: Mapping[str, Tensor]) -> None:
    """Add a saved adapter into the plain layers of `model`, which makes it free."""
    for key, down in weights.items():
        if (layer := key.removesuffix(f".lora_A.{name}.weight")) != key:
            model.get_parameter(f"{layer}.weight").addmm_(weights[f"{layer}.lora_B.{name}.weight"], down)
