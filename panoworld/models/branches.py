"""The two attention branches that run beside each block's self-attention. Both start as no change at all."""

import torch
from torch import Tensor, nn

from panoworld.models.attention import KeysValues, attend, split_heads
from panoworld.models.rays import RayEncoding


class _RayProjections(nn.Module):
    def __init__(self, width: int, heads: int, head_size: int) -> None:
        super().__init__()
        self.heads = heads
        self.to_q, self.to_v = (nn.Linear(width, heads * head_size) for _ in range(2))
        # Softmax ignores part of a key's bias, and Adam would move that part by rounding noise alone.
        self.to_k = nn.Linear(width, heads * head_size, bias=False)
        self.to_out = nn.Linear(heads * head_size, width)

    def queries(self, tokens: Tensor, rays: RayEncoding) -> Tensor:
        return rays.encode_queries(split_heads(self.to_q(tokens), self.heads))

    def keys_values(self, tokens: Tensor, rays: RayEncoding) -> KeysValues:
        return KeysValues(
            *(rays.encode_keys(split_heads(layer(tokens), self.heads)) for layer in (self.to_k, self.to_v))
        )

    def output(self, attended: Tensor, rays: RayEncoding) -> Tensor:
        projected: Tensor = self.to_out(rays.decode(attended).flatten(2))
        return projected


class RayConditioning(_RayProjections):
    """DPRC: attention among a clip's tokens that sees where each one's ray lies relative to the others'."""

    def __init__(self, width: int, heads: int, head_size: int) -> None:
        super().__init__(width, heads, head_size)
        nn.init.zeros_(self.to_out.weight)
        nn.init.zeros_(self.to_out.bias)

    def forward(self, tokens: Tensor, rays: RayEncoding) -> Tensor:
        return self.output(attend(self.queries(tokens, rays), self.keys_values(tokens, rays)), rays)


class MemoryAugmentation(_RayProjections):
    """GMA: g·c·F_mem, where F_mem attends to past views and c is each head's largest attention weight."""

    def __init__(self, width: int, heads: int, head_size: int) -> None:
        super().__init__(width, heads, head_size)
        self.gate = nn.Parameter(torch.zeros(width))

    def forward(self, tokens: Tensor, rays: RayEncoding, memory: KeysValues) -> Tensor:
        queries = self.queries(tokens, rays).transpose(1, 2)
        # Fused attention does not return the weights, and a few anchors are few enough keys to do without it.
        logits = (queries * queries.shape[-1] ** -0.5) @ memory.keys.permute(0, 2, 3, 1)
        weights = logits.softmax(dim=-1, dtype=logits.dtype)  # or autocast would keep a second copy in fp32
        confidence = weights.max(dim=-1, keepdim=True).values
        recalled = confidence * (weights @ memory.values.transpose(1, 2))
        return self.gate * self.output(recalled.transpose(1, 2), rays)
