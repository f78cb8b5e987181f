"""Every stage of `realtime`, chained by the command line."""

import numpy as np
import pytest

from panoworld import PanoWorldPipeline
from tests.support import panoworld_json

pytestmark = pytest.mark.slow


def test_the_smallest_realtime_recipe_ends_in_a_model_that_streams(tmp_path, photo):
    steps = panoworld_json("run", "smoke-realtime", "--workspace", str(tmp_path), cwd=tmp_path)["steps"]

    pipeline = PanoWorldPipeline.from_pretrained(steps["register"]["model"])

    assert pipeline.config.stages[-5:] == ("causal", "ode", "dmd", "rolling", "decoder")
    assert np.shape(list(pipeline.stream(photo, [np.tile([0.1, 0, 0], (50, 1))]))) == (51, 32, 64, 3)
    assert steps["evaluate"]["metrics"]["psnr"] > 0
