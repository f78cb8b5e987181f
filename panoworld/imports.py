"""Importing PyTorch, diffusers and transformers sooner."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def heavy_imports() -> Iterator[None]:
    """Pauses the garbage collector, which otherwise spends a quarter of their import finding nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This makes the new objects old at once. Otherwise the next collections would still search them all.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
