"""How much fine detail a panorama has."""

import numpy as np

from panoworld.arrays import Pixels


def sharpness(image: Pixels) -> float:
    """The root mean square of the brightness gradient, in levels a pixel."""
    grey = image.mean(axis=-1, dtype=np.float32)
    across, down = np.roll(grey, 1, axis=1) - grey, np.diff(grey, axis=0)
    return float(np.sqrt(np.square(across).mean() + np.square(down).mean()))
