"""Progress on standard error: a bar in a terminal, an occasional line in a log."""

import sys
import weakref
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_bars: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def progress_bar(label: str, total: int | None, unit: str, items: Iterable[Any] | None = None, done: int = 0) -> Any:
    """A tqdm bar: iterate over it if `items` is given, or use it as a context manager and call `update`."""
    interval = 0.2 if sys.stderr.isatty() else 15
    bar = tqdm(items, label, total, unit=unit, initial=done, mininterval=interval, maxinterval=30, file=sys.stderr)
    with tqdm.get_lock():
        _bars[id(bar)] = bar
    return bar


def current_progress() -> dict[str, Any] | None:
    """Where this process's newest open bar stands. Any thread may ask."""
    with tqdm.get_lock():
        bar = max((bar for bar in _bars.values() if not bar.disable), key=lambda bar: bar.start_t, default=None)
    return None if bar is None else {"label": bar.desc, "done": bar.n, "total": bar.total, "unit": bar.unit}
