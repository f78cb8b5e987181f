"""The chunks that one replica's flights have asked for, flown in order on the model's thread."""

import time
from collections import deque
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import TYPE_CHECKING

from panoworld.arrays import Floats, Pixels
from panoworld.errors import InputError

if TYPE_CHECKING:
    from panoworld.generation.flight import Flight

Flown = tuple[Pixels, list[float], float]
"""A chunk's frames, the position that it ends at, and the seconds that it took."""


@dataclass(eq=False)
class _Asked:
    flight: Flight
    moves: Floats
    answer: Future[Flown]


class ChunkQueue:
    """With `batches`, the flights whose chunks are waiting at the same time go through the model together."""

    def __init__(self, model_thread: Executor, batches: bool) -> None:
        self._model_thread, self._batches = model_thread, batches
        self._arriving: deque[_Asked] = deque()
        self._waiting: list[_Asked] = []

    def ask(self, flight: Flight, moves: Floats) -> Future[Flown]:
        self._arriving.append(asked := _Asked(flight, moves, Future()))
        self._model_thread.submit(self._take_turn)
        return asked.answer

    def _take_turn(self) -> None:
        while self._arriving:
            self._waiting.append(self._arriving.popleft())
        first_of_each: dict[int, _Asked] = {}
        for asked in self._waiting if self._batches else self._waiting[:1]:
            first_of_each.setdefault(id(asked.flight), asked)
        self._waiting = [asked for asked in self._waiting if asked not in first_of_each.values()]
        if wanted := [asked for asked in first_of_each.values() if asked.answer.set_running_or_notify_cancel()]:
            _fly(wanted)


def _fly(batch: list[_Asked]) -> None:
    from panoworld.generation.flight import advance_together

    started, flights, moves = time.perf_counter(), [asked.flight for asked in batch], [asked.moves for asked in batch]
    try:
        chunks = advance_together(flights, moves) if len(batch) > 1 else [flights[0].advance(moves[0])]
        positions = [flight.position.tolist() for flight in flights]
    except Exception as error:
        for asked in batch:
            if isinstance(error, InputError) and len(batch) > 1:  # nothing has moved yet, and it is only one's fault
                _fly([asked])
            else:
                asked.answer.set_exception(error)
        return
    for asked, frames, position in zip(batch, chunks, positions, strict=True):
        asked.answer.set_result((frames, position, time.perf_counter() - started))
