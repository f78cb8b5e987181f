"""The blocks' large matrix products in 8-bit floats, for generation."""

import torch
from torch import Tensor, nn

_FP8 = torch.float8_e4m3fn
_LAYERS = [f"attn1.{name}" for name in ("to_q", "to_k", "to_v", "to_out.0")]
_LAYERS += ["attn2.to_q", "attn2.to_out.0", "ffn.net.0.proj", "ffn.net.2"]


class Fp8Linear(nn.Module):
    """Each output channel and each token has a scale of its own.

    They are applied after the product, where the compiler folds them into whatever reads it.
    """

    weight: Tensor
    scale: Tensor
    one: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        for name, value in zip(("weight", "scale"), _quantised(linear.weight.detach()), strict=True):
            self.register_buffer(name, value)
        self.register_buffer("one", self.scale.new_ones(()))
        self.bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        rows, scale = _quantised(inputs.flatten(0, -2))
        dtype = self.bias.dtype
        products = torch._scaled_mm(rows, self.weight.T, self.one, self.one, out_dtype=dtype)
        return torch.addcmul(self.bias, products * scale, self.scale.T).to(dtype).view(*inputs.shape[:-1], -1)


def use_fp8(blocks: nn.ModuleList) -> None:
    for block in blocks:
        for name in _LAYERS:
            linear = block.get_submodule(name)
            assert isinstance(linear, nn.Linear)
            block.set_submodule(name, Fp8Linear(linear))


def _quantised(values: Tensor) -> tuple[Tensor, Tensor]:
    scale = values.abs().amax(dim=1, keepdim=True).float().clamp(min=1e-12) / torch.finfo(_FP8).max
    return (values.float() / scale).to(_FP8), scale
