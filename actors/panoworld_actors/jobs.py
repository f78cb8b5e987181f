"""The shape that our Ray Data jobs share: independent items in, one small record out for each."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ray.data

from panoworld.errors import InputError
from panoworld.progress import progress_bar
from panoworld_actors.runtime import cluster_cpus

_BLOCKS_PER_CPU = 16


def map_items[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], label: str, unit: str, **resources: Any
) -> Iterator[Result]:
    """Apply a function to each item on the cluster. Results come in any order; media goes through storage."""

    def apply(row: dict[str, bytes]) -> dict[str, bytes]:
        return _outcome(lambda: work(pickle.loads(row["item"])))

    return _run(lambda rows: rows.map(apply, **resources), items, label, unit)


def map_items_with_model[Item, Result](
    load: Callable[[], Callable[[Item], Result]],
    items: Sequence[Item],
    label: str,
    unit: str,
    workers: int,
    **resources: Any,
) -> Iterator[Result]:
    """As `map_items`, in a pool of actors that each call `load` once for the function to apply."""

    class Worker:
        work: Callable[[Item], Result] | None = None

        def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
            return _outcome(lambda: self.apply(pickle.loads(row["item"])))

        def apply(self, item: Item) -> Result:
            # Loading here, not in __init__, lets a failure reach the caller instead of restarting the actor.
            self.work = self.work or load()
            return self.work(item)

    pool = ray.data.ActorPoolStrategy(min_size=1, max_size=workers)
    return _run(lambda rows: rows.map(Worker, compute=pool, **resources), items, label, unit)


def run_once[Result](work: Callable[[], Result], **resources: Any) -> Result:
    """Call a function in a Ray task, which keeps models out of the driver."""
    # Ray reuses a process only within one environment, and PyTorch keeps the number of threads that it began with.
    same_size = {"env_vars": {"PANOWORLD_TASK_CORES": str(max(1, int(resources.get("num_cpus", 1))))}}
    # An idle process would keep its GPU's memory, which Ray counts as free.
    task = ray.remote(max_calls=1 if resources.get("num_gpus") else 0, runtime_env=same_size, **resources)(_outcome)
    result: Result = _unpack(ray.get(task.remote(work)))
    return result


def _unpack(row: dict[str, bytes]) -> Any:
    outcome = pickle.loads(row["outcome"])
    if isinstance(outcome, InputError | OSError):
        raise outcome
    return outcome


def _outcome(call: Callable[[], Any]) -> dict[str, bytes]:
    # What the user can put right travels as a value, so that it is seen without Ray's wrapping.
    try:
        return {"outcome": pickle.dumps(call())}
    except InputError as error:
        return {"outcome": pickle.dumps(error)}
    except OSError as error:
        return {"outcome": pickle.dumps(OSError(str(error)))}


def _run(operate: Callable[[Any], Any], items: Sequence[Any], label: str, unit: str) -> Iterator[Any]:
    if not items:
        return
    blocks = min(len(items), _BLOCKS_PER_CPU * cluster_cpus())
    rows = ray.data.from_items([{"item": pickle.dumps(item)} for item in items], override_num_blocks=blocks)
    with progress_bar(label, len(items), unit) as bar:
        bar.set_postfix_str("starting workers")
        for row in operate(rows).iter_rows():
            bar.set_postfix_str("", refresh=False)
            bar.update()
            yield _unpack(row)
