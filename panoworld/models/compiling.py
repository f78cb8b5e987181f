"""How every part that can be compiled is compiled."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

_Arguments, _Result = ParamSpec("_Arguments"), TypeVar("_Result")
_SHAPES = 64
"""Of each function: one for each size of picture and of batch that a process meets."""


def for_each_shape(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    compiled = torch.compile(function, dynamic=False, fullgraph=True)
    patched: Callable[_Arguments, _Result] = torch._dynamo.config.patch(recompile_limit=_SHAPES)(compiled)
    return patched
