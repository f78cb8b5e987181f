"""The names of layouts, for settings that are checked without loading OpenCV."""

from typing import Literal

Layout = Literal[
    "auto",
    "equirectangular",
    "letterboxed",
    "stereo_top_bottom",
    "stereo_side_by_side",
    "cubemap",
    "cube_strip",
    "cube_cross",
    "eac",
    "dual_fisheye_180",
    "dual_fisheye_190",
    "dual_fisheye_200",
]
