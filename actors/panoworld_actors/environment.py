"""Environment variables that hold for a block."""

import contextlib
import gc
import os
from collections.abc import Iterator, Mapping


@contextlib.contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def collect_garbage_rarely() -> None:
    """At Python's default, collections are a quarter of the time that importing diffusers takes."""
    gc.set_threshold(100_000)
