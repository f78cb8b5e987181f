"""How surfaces look. Colours are display RGB in [0, 1]; lengths are metres."""

from dataclasses import dataclass, fields

import numpy as np

from panoworld.arrays import Array, Pixels

Colour = tuple[float, float, float]
GAMMA = 2.2


@dataclass(frozen=True, eq=False)
class Material:
    """Two colours mixed by noise, under an optional grid of inlays such as windows, slabs or ribs."""

    dark: Colour
    bright: Colour
    grain: float = 1.0
    """Scales the noise's frequency."""
    shift: float = 0.0
    """Moves the noise, so that equal shapes do not look the same."""
    strata: float = 0.0
    """The strength of level bands, as in rock."""
    cell: tuple[float, float] = (1.0, 1.0)
    fill: tuple[float, float] = (0.0, 0.0)
    """The share of each cell's width and height that its inlay covers."""
    inlay: Colour = (0.0, 0.0, 0.0)
    lamps: float = 0.0
    """The share of inlays that shine when the light is low."""
    mirror: float = 0.0
    """How much it reflects at a glancing angle. A mirror is level and rippled, like water."""
    picture: Pixels | None = None
    """Multiplies the colour, by texture coordinates that repeat and start at the lower left."""


_NUMBERS = [field.name for field in fields(Material) if field.name != "picture"]
MATERIAL = np.dtype(
    [(name, "f4", np.shape(getattr(Material((0, 0, 0), (0, 0, 0)), name))) for name in _NUMBERS]
    + [("first_texel", "i8"), ("rows", "i4"), ("columns", "i4")],
    align=True,
)


def paint(colour: Colour | Array, contrast: float = 0.12, grain: float = 1.0) -> Material:
    """One colour, mottled by `contrast`."""
    return Material(shade(colour, 1 - contrast), shade(colour, 1 + contrast), grain)


def shade(colour: Colour | Array, gain: float) -> Colour:
    red, green, blue = colour
    return red * gain, green * gain, blue * gain


def pack_materials(materials: list[Material]) -> tuple[Array, Pixels]:
    """A MATERIAL record for each, and all of their pictures as one (texels, 3) array."""
    records, texels, used = [], [np.zeros((0, 3), np.uint8)], 0
    for material in materials:
        rows, columns = (0, 0) if material.picture is None else material.picture.shape[:2]
        records.append((*(getattr(material, name) for name in _NUMBERS), used, rows, columns))
        if material.picture is not None:
            texels.append(material.picture.reshape(-1, 3))
        used += rows * columns
    return np.array(records, MATERIAL), np.concatenate(texels)
