"""One Wan block with its two branches, as a function of its modules, so that one compiled graph serves every block."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from panoworld.models.attention import KeysValues, attend, split_heads
from panoworld.models.branches import Recall
from panoworld.models.rays import RayEncoding
from panoworld.models.rotary import rotate
from panoworld.models.sight import BlockSight, joined


class BlockInputs(NamedTuple):
    modulation: Tensor
    """(B, frames, 6, width)."""
    phases: Tensor
    text: KeysValues
    rays: RayEncoding | None
    recall: Recall | None
    sight: BlockSight


def run_block(block: Any, dprc: nn.Module | None, gma: nn.Module | None, hidden: Tensor, given: BlockInputs) -> Tensor:
    """`hidden` is (B, frames, tokens of a frame, width)."""
    shift, scale, gate, ffn_shift, ffn_scale, ffn_gate = (block.scale_shift_table + given.modulation).chunk(6, dim=2)

    tokens = modulate(block.norm1, hidden, shift, scale).flatten(1, 2)
    source = given.sight.with_cached("backbone", keys_values(block.attn1, tokens))
    pairs = given.sight.pairs("backbone", _queries(block.attn1, tokens), source)
    update = block.attn1.to_out[0](joined([_attend_in_time(*pair, given.phases) for pair in pairs]).flatten(2))
    if dprc is not None and given.rays is not None:
        update = update + dprc(tokens, given.rays, given.sight)
    if gma is not None and given.recall is not None:
        update = update + gma(tokens, given.rays, given.recall)
    hidden = torch.addcmul(hidden, update.view(hidden.shape), gate).type_as(hidden)

    queries = _queries(block.attn2, block.norm2(hidden).flatten(1, 2))
    hidden = hidden + block.attn2.to_out[0](attend(queries, given.text).flatten(2)).view(hidden.shape)

    update = block.ffn(modulate(block.norm3, hidden, ffn_shift, ffn_scale))
    return torch.addcmul(hidden, update, ffn_gate).type_as(hidden)


def keys_values(attention: Any, tokens: Tensor) -> KeysValues:
    # On a GPU autocast widens the norm's result, which would double the keys' share of a cache.
    keys, values = attention.norm_k(attention.to_k(tokens)), attention.to_v(tokens)
    return KeysValues(split_heads(keys.type_as(values), attention.heads), split_heads(values, attention.heads))


def modulate(norm: nn.Module, hidden: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift, norm(hidden.float()), 1 + scale).type_as(hidden)


def _queries(attention: Any, tokens: Tensor) -> Tensor:
    return split_heads(attention.norm_q(attention.to_q(tokens)), attention.heads)


def _attend_in_time(queries: Tensor, source: KeysValues, phases: Tensor) -> Tensor:
    """The queries are the last of the tokens that they see."""
    phases = phases[: source.keys.shape[1]]
    return attend(rotate(queries, phases[-queries.shape[1] :]), KeysValues(rotate(source.keys, phases), source.values))
