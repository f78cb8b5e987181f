"""Progress on standard error: a bar in a terminal, an occasional line in a log."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(label: str, total: int | None, unit: str, items: Iterable[Any] | None = None, done: int = 0) -> Any:
    """A tqdm bar: iterate over it if `items` is given, or use it as a context manager and call `update`."""
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(items, label, total, unit=unit, initial=done, mininterval=interval, maxinterval=30, file=sys.stderr)
