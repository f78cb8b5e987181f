"""How every part that can be compiled is compiled."""

from collections.abc import Callable

import torch

_SHAPES = 64
"""Of each function: one for each size of picture and of batch that a process meets."""


def for_each_shape[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    compiled = torch.compile(function, dynamic=False, fullgraph=True)
    patched: Callable[Arguments, Result] = torch._dynamo.config.patch(recompile_limit=_SHAPES)(compiled)
    return patched
