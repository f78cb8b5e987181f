"""The two attention branches that run beside each block's self-attention. Both start as no change at all."""

import math
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from panoworld.models.attention import KeysValues, attend, split_heads
from panoworld.models.rays import RayEncoding
from panoworld.models.sight import BlockSight, joined

_LOGITS_PER_METRE, _FADING_PER_METRE = 4.0, 0.7


class _RayProjections(nn.Module):
    AIMED_LOGIT: ClassVar[float]
    """What a key along the query's own ray scores at first."""

    def __init__(self, width: int, heads: int, head_size: int) -> None:
        super().__init__()
        self.heads = heads
        self.to_q, self.to_v = (nn.Linear(width, heads * head_size) for _ in range(2))
        # Softmax ignores part of a key's bias, and Adam would move that part by rounding noise alone.
        self.to_k = nn.Linear(width, heads * head_size, bias=False)
        self.to_out = nn.Linear(heads * head_size, width)
        self.aim = nn.Parameter(torch.full((heads, head_size // 2), math.sqrt(2 * self.AIMED_LOGIT / head_size**0.5)))
        """Added to the rotary half of queries and keys, so that a token starts by looking along its own ray."""

    def project(self, tokens: Tensor) -> KeysValues:
        return KeysValues(*(split_heads(layer(tokens), self.heads) for layer in (self.to_k, self.to_v)))

    def encode_source(self, source: KeysValues, rays: RayEncoding) -> KeysValues:
        return KeysValues(rays.encode_keys(self._aimed(source.keys)), rays.encode_keys(source.values))

    def encode_queries(self, tokens: Tensor, rays: RayEncoding) -> Tensor:
        return rays.encode_queries(self._aimed(split_heads(self.to_q(tokens), self.heads)))

    def _aimed(self, features: Tensor) -> Tensor:
        return features + functional.pad(self.aim, (self.aim.shape[1], 0)).type_as(features)


class RayConditioning(_RayProjections):
    """DPRC: attention among a clip's tokens that sees where each one's ray lies relative to the others'."""

    AIMED_LOGIT = 8.0

    def __init__(self, width: int, heads: int, head_size: int) -> None:
        super().__init__(width, heads, head_size)
        nn.init.zeros_(self.to_out.weight)
        nn.init.zeros_(self.to_out.bias)
        # The ray transform moves only points. With a fourth coordinate of 1, values tell a token how far it has flown.
        nn.init.ones_(self.to_v.bias.view(heads, head_size)[:, 3 : head_size // 2 : 4])

    def forward(self, tokens: Tensor, rays: RayEncoding, sight: BlockSight) -> Tensor:
        source = self.encode_source(sight.with_cached("rays", self.project(tokens)), rays)
        rays = rays.last(tokens.shape[1])
        queries = self.encode_queries(tokens, rays)
        attended = joined([attend(*pair) for pair in sight.pairs("rays", queries, source)])
        projected: Tensor = self.to_out(rays.decode(attended).flatten(2))
        return projected


class Recall(NamedTuple):
    """Past views, ready for one block."""

    source: KeysValues
    gaps: Tensor
    """Metres (B, frames, anchors) from each frame to each view."""
    used: Tensor
    """(B, frames) of 0 and 1."""


class MemoryAugmentation(_RayProjections):
    """GMA: g·c·F_mem, where c is each head's largest attention weight.

    F_mem is what a token finds in past views less what it already holds, so that memory can replace a wrong belief.
    The ray encoding is linear in translation, and so cannot tell which view is the nearest: distance is given as well.
    """

    AIMED_LOGIT = 10.0

    def __init__(self, width: int, heads: int, head_size: int) -> None:
        super().__init__(width, heads, head_size)
        self.to_held = nn.Linear(width, heads * head_size)
        self.gate = nn.Parameter(torch.zeros(width))
        self.nearness = nn.Parameter(torch.full((heads,), _LOGITS_PER_METRE))
        self.fading = nn.Parameter(torch.full((heads,), _FADING_PER_METRE))

    def keys_values(self, tokens: Tensor, rays: RayEncoding, views: int) -> KeysValues:
        """Each key also names its view, in `views` more channels, for a query to subtract that view's distance by."""
        keys, values = self.encode_source(self.project(tokens), rays)
        keys = keys * keys.shape[-1] ** -0.5
        names = torch.eye(views, device=keys.device, dtype=keys.dtype).repeat_interleave(keys.shape[1] // views, dim=0)
        return KeysValues(torch.cat([keys, names[:, None].expand(*keys.shape[:3], -1)], -1), values)

    def forward(self, tokens: Tensor, rays: RayEncoding, recall: Recall) -> Tensor:
        count, (keys, values) = tokens.shape[1], recall.source
        rays, per_frame = rays.last(count), keys.shape[1] // recall.gaps.shape[2]
        gaps, used = (part[:, -count // per_frame :].repeat_interleave(per_frame, dim=1) for part in recall[1:])
        queries = self.encode_queries(tokens, rays)
        queries = torch.cat([queries, (-self.nearness[:, None] * gaps[:, :, None]).type_as(queries)], dim=-1)
        # Fused attention does not return the weights, and a few anchors are few enough keys to do without it.
        logits = queries.transpose(1, 2) @ keys.permute(0, 2, 3, 1)
        weights = logits.softmax(dim=-1, dtype=logits.dtype)  # or autocast would keep a second copy in fp32
        trust = torch.exp(-self.fading.abs() * gaps.amin(dim=2, keepdim=True))
        confidence = (weights.max(dim=-1).values.transpose(1, 2) * trust)[..., None]
        found = rays.decode((weights @ values.transpose(1, 2)).transpose(1, 2))
        news = confidence * (found - split_heads(self.to_held(tokens), self.heads))
        projected: Tensor = self.to_out(news.flatten(2))
        return self.gate * used[..., None] * projected
