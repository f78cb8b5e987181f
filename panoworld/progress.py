"""Progress on standard error: a bar in a terminal, an occasional line in a log."""

import sys
import weakref
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_bars: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class _Lines:
    """Whoever follows a log sees nothing of a bar until its line ends."""

    def write(self, text: str) -> None:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)


def progress_bar(label: str, total: int | None, unit: str, items: Iterable[Any] | None = None, done: int = 0) -> Any:
    """A tqdm bar: iterate over it if `items` is given, or use it as a context manager and call `update`."""
    in_a_log = {"file": _Lines(), "mininterval": 15, "ncols": 0, "position": 0}
    shown = {"file": sys.stderr, "mininterval": 0.2} if sys.stderr.isatty() else in_a_log
    bar = tqdm(items, label, total, unit=unit, initial=done, maxinterval=30, **shown)
    with tqdm.get_lock():
        _bars[id(bar)] = bar
    return bar


def current_progress() -> dict[str, Any] | None:
    """Where this process's newest open bar stands. Any thread may ask."""
    with tqdm.get_lock():
        bar = max((bar for bar in _bars.values() if not bar.disable), key=lambda bar: bar.start_t, default=None)
    return None if bar is None else {"label": bar.desc, "done": bar.n, "total": bar.total, "unit": bar.unit}
