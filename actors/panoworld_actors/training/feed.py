"""A worker's samples, read ahead by Ray Data in an order that does not depend on the number of workers."""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import ray.data

from panoworld import storage
from panoworld.errors import InputError
from panoworld.training.order import Sample, SampleOrder
from panoworld.training.settings import DISTILLING_STAGES, StageName, TrainingSettings
from panoworld_actors.runtime import configure_ray_data
from panoworld_actors.tables import read_table

_POSES = ("posed", "has no clips with poses", "Add footage with pose logs, or simulated clips")
_ANCHORS = ("anchored", "has no clips long enough to hold anchors and a window", "Add longer clips with poses")
_NEEDS = {"action": _POSES, "memory": _ANCHORS, **dict.fromkeys(("joint", *DISTILLING_STAGES), _ANCHORS)}
_BLOCK_BYTES = 32 << 20
_BLOCKS_AT_ONCE, _BLOCKS_IN_A_STRETCH = 2, 4
_READERS = 8


@dataclass(frozen=True)
class Feed:
    windows: pa.Table
    """The encode job's rows that a stage can use, with each dataset's together."""
    order: SampleOrder
    left_out: list[str]
    """The datasets that have no such row."""

    @classmethod
    def open(cls, index: str, settings: TrainingSettings) -> Feed:
        rows = read_table(index)
        windows = _usable(rows, settings.stage)
        groups = windows.group_by("dataset", use_threads=False).aggregate([("weight", "max"), ("weight", "count")])
        sizes, weights = (tuple(groups[name].to_pylist()) for name in ("weight_count", "weight_max"))
        left_out = sorted({*rows["dataset"].unique().to_pylist()} - {*groups["dataset"].to_pylist()})
        return cls(windows, SampleOrder(sizes, weights, settings.seed, settings.caption_dropout), left_out)

    def samples(self, numbers: range) -> Iterator[Sample]:
        """The run's samples with these numbers, in order.

        They come in stretches, each read whole while the one before is in use. One streaming dataset would do, but
        whenever it is ahead its executor spins, and takes half of the training thread's time through the GIL.
        """
        configure_ray_data()
        per_block = max(1, _BLOCK_BYTES // storage.list_objects(self.windows["latents"][0].as_py())[0].size)
        blocks = [numbers[start : start + per_block] for start in range(0, len(numbers), per_block)]
        stretches = (
            blocks[start : start + _BLOCKS_IN_A_STRETCH] for start in range(0, len(blocks), _BLOCKS_IN_A_STRETCH)
        )
        feed = ray.put(self)
        with ThreadPoolExecutor(1) as ahead:
            reading = ahead.submit(_read_stretch, feed, next(stretches, []))
            while tables := reading.result():
                reading = ahead.submit(_read_stretch, feed, next(stretches, []))
                for table in tables:
                    yield from (Sample(**row) for row in ray.get(table).to_pylist())

    def read(self, number: int) -> Sample:
        draw = self.order.draw(number)
        window, text, no_text = (self.windows[column][draw.window].as_py() for column in ("latents", "text", "no_text"))
        prompt = _read_text(no_text if draw.drop_caption else text)
        return Sample(storage.read_bytes(window), prompt, draw.seed, _read_text(no_text))


@functools.lru_cache(maxsize=8)
def _read_text(location: str) -> bytes:
    """Every sample reads the empty prompt, and a text's location names its content."""
    return storage.read_bytes(location)


def _read_stretch(feed: Any, blocks: list[range]) -> list[Any]:
    """References to Arrow tables of samples, from a reference to a Feed."""

    def read_block(row: dict[str, Any]) -> pa.Table:
        with ThreadPoolExecutor(_READERS) as readers:
            return pa.Table.from_pylist(list(map(vars, readers.map(ray.get(feed).read, blocks[int(row["item"][0])]))))

    if not blocks:
        return []
    rows = ray.data.from_items(list(range(len(blocks))), override_num_blocks=len(blocks))
    rows.context.execution_options.preserve_order = True
    tasks = ray.data.TaskPoolStrategy(size=min(len(blocks), _BLOCKS_AT_ONCE))
    # Reading waits on storage and not on a core, and must never queue behind the workers that it feeds.
    return list(rows.map_batches(read_block, batch_size=1, num_cpus=0, compute=tasks).materialize().to_arrow_refs())


def _usable(windows: pa.Table, stage: StageName) -> pa.Table:
    if stage not in _NEEDS:
        return windows
    column, cause, fix = _NEEDS[stage]
    usable = windows.filter(pc.field(column))
    if not len(usable):
        raise InputError(f"the data of the {stage} stage", cause, fix)
    return usable
