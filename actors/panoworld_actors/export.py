"""A dataset's clips as plain files."""

from concurrent.futures import ThreadPoolExecutor

from panoworld import storage
from panoworld.clips import Clip
from panoworld.progress import progress_bar
from panoworld_actors.datasets import clip_media, open_dataset

_PARALLEL_COPIES = 8


def export(dataset: str, folder: str) -> list[Clip]:
    """Write CLIP.mp4 for every clip, and CLIP.tum for those with poses."""
    version, target = open_dataset(dataset), storage.absolute(folder)
    clips = version.clips()

    def write(clip: Clip) -> Clip:
        storage.copy(clip_media(version.root, clip.id), storage.join(target, f"{clip.id}.mp4"))
        if (trajectory := clip.trajectory()) is not None:
            storage.write_bytes(storage.join(target, f"{clip.id}.tum"), trajectory.to_tum().encode())
        return clip

    with ThreadPoolExecutor(_PARALLEL_COPIES) as pool:
        return list(progress_bar("export", len(clips), "clip", pool.map(write, clips)))
