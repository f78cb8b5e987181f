"""Which frames attend to which. Frames are numbered through the cache first, and then through the forward's input.

A causal chunk sees the first frame (the sink), a window of the frames before it, and itself. Each chunk is one fused
attention call over the frames that it sees, which is the paper's block mask without the work on masked blocks.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from panoworld.models.attention import KeysValues
from panoworld.models.settings import Chunking

Attention = Literal["backbone", "rays"]
Cache = Sequence[Mapping[Attention, KeysValues]]
"""Each block's keys and values, with no position code, so that a frame can be given any time and origin."""
Written = list[dict[Attention, KeysValues]]


@dataclass(frozen=True)
class Chunk:
    length: int
    backbone: tuple[int, ...]
    """The frames that it sees, its own last. They take the times 0, 1, 2, …, so the sink is just before the window."""
    rays: tuple[int, ...]

    @classmethod
    def after(cls, window: Sequence[int], own: range, slid: bool) -> Chunk:
        """Once the window has `slid` away from the sink, that may be any distance off, and the rays leave it out."""
        seen = (0, *window, *own)
        return cls(len(own), seen, seen[slid:])

    @property
    def slid(self) -> bool:
        return self.rays != self.backbone


SINK = Chunk(1, (0,), (0,))


@dataclass(frozen=True)
class Sight:
    chunks: tuple[Chunk, ...] = ()
    """They divide the input's frames, in order. With none, every frame sees every other."""
    cache: Cache = ()
    written: Written | None = None
    """If given, takes each block's keys and values of the input."""

    @property
    def recurs(self) -> bool:
        """Whether its shapes come again and again, as they do not while a flight's window is filling."""
        return not self.chunks or self.chunks[-1].slid

    def of_block(self, index: int) -> BlockSight:
        # A flight's denoising passes write too, to no purpose, so that one compiled block serves all of its passes.
        writes = self.written is not None or not torch.is_grad_enabled()
        sight = BlockSight(self.chunks, self.cache[index] if self.cache else {}, {} if writes else None)
        if self.written is not None and sight.written is not None:
            self.written.append(sight.written)
        return sight


class BlockSight(NamedTuple):
    chunks: tuple[Chunk, ...]
    cache: Mapping[Attention, KeysValues]
    written: dict[Attention, KeysValues] | None

    def with_cached(self, branch: Attention, own: KeysValues) -> KeysValues:
        if self.written is not None:
            self.written[branch] = own
        if branch not in self.cache:
            return own
        pairs = zip(self.cache[branch], own, strict=True)
        return KeysValues(*(torch.cat([cached.type_as(new), new], dim=1) for cached, new in pairs))

    def pairs(self, branch: Attention, queries: Tensor, source: KeysValues) -> Iterator[tuple[Tensor, KeysValues]]:
        """Each chunk's queries, and the keys and values that it sees."""
        if not self.chunks:
            yield queries, source
            return
        per_frame = queries.shape[1] // sum(chunk.length for chunk in self.chunks)
        by_frame = [features.split(per_frame, dim=1) for features in source]
        asking = queries.split([chunk.length * per_frame for chunk in self.chunks], dim=1)
        for chunk, asked in zip(self.chunks, asking, strict=True):
            seen = getattr(chunk, branch)
            if len(seen) == len(by_frame[0]):
                yield asked, source
            else:
                yield asked, KeysValues(*(torch.cat([frames[at] for at in seen], dim=1) for frames in by_frame))


def teacher_forcing(frames: int, chunking: Chunking) -> tuple[tuple[Chunk, ...], tuple[Chunk, ...]]:
    """The clean and the noisy chunks of the sequence clean[:-chunk] ‖ noisy[1:], for a clip of `frames` latents."""
    length = chunking.latents

    def chunk(start: int, numbered_from: int) -> Chunk:
        oldest = max(1, start - chunking.window)
        return Chunk.after(range(oldest, start), range(numbered_from, numbered_from + length), oldest > 1)

    starts = range(1, frames, length)
    clean = (SINK, *(chunk(start, start) for start in starts[:-1]))
    return clean, tuple(chunk(start, start + frames - length - 1) for start in starts)


def map_caches(combine: Callable[..., Tensor], *caches: Cache) -> Cache:
    """The cache whose every tensor is `combine` of the same one of each of `caches`."""
    return [
        {name: KeysValues(*map(combine, *(block[name] for block in blocks), strict=True)) for name in blocks[0]}
        for blocks in zip(*caches, strict=True)
    ]


def joined(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim=1)
