"""Attention over features laid out as (B, tokens, heads, head size)."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional


class KeysValues(NamedTuple):
    keys: Tensor
    values: Tensor


def split_heads(features: Tensor, heads: int) -> Tensor:
    return features.view(*features.shape[:-1], heads, -1)


def attend(queries: Tensor, source: KeysValues) -> Tensor:
    queries, keys, values = (features.transpose(1, 2) for features in (queries, *source))
    return functional.scaled_dot_product_attention(queries, keys, values).transpose(1, 2)
