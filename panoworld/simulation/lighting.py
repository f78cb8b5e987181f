"""Sun, sky and haze. Colours are display RGB, and light multiplies them."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from panoworld.arrays import Array, Floats, Pixels
from panoworld.simulation.materials import Colour


@dataclass(frozen=True)
class Lighting:
    sun: Floats
    """The unit direction toward it."""
    sunlight: Colour
    ambient: Floats
    """(3, 2, 3): the light on a shaded surface that faces along each axis, backward then forward."""
    zenith: Colour
    horizon: Colour
    """Also the colour of haze."""
    visibility: float
    """The distance at which haze is half of what is seen."""
    glare: float = 0.0
    """The strength of the sun's disc and halo. A sky without glare has no clouds either."""
    clouds: float = 0.0
    """Cover, from 0 to 1."""
    lamps: float = 0.0
    """How brightly windows shine."""
    picture: Pixels | None = None
    """A panorama in world axes, seen in place of the gradient, sun and clouds."""

    @cached_property
    def record(self) -> Array:
        """All but the picture, as the shader takes it."""
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "picture"}
        values["pictured"] = self.picture is not None
        layout = np.dtype([(name, "f4", np.shape(value)) for name, value in values.items()], align=True)
        return np.array([tuple(values.values())], layout)


def sun_direction(azimuth: float, elevation: float) -> Floats:
    return np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])
