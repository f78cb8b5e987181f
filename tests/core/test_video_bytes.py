"""The same frames give the same file, which is what lets two workspaces train the same weights."""

import numpy as np
import pytest

from panoworld.media.video import write_video
from panoworld.simulation.flights import simulate_flight
from panoworld.simulation.settings import SimulationSettings


@pytest.mark.parametrize("height", [32, 96])
def test_a_clip_has_the_same_bytes_whatever_was_in_memory_before(tmp_path, height):
    settings = SimulationSettings(frames=17, height=height)
    random, files = np.random.default_rng(0), set()
    for _ in range(4):
        litter = [random.bytes(int(size)) for size in np.exp(random.uniform(4, 13, 300))]
        del litter
        write_video(str(tmp_path / "clip.mp4"), simulate_flight(settings, 0).frames())
        files.add((tmp_path / "clip.mp4").read_bytes())

    assert len(files) == 1
