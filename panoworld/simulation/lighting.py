"""Sun, sky and haze. Colours are display RGB, and light multiplies them."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from panoworld.arrays import Array, Floats, Pixels
from panoworld.geometry.sphere import direction
from panoworld.simulation.materials import Colour
from panoworld.simulation.settings import TimeOfDay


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


class _Hour(NamedTuple):
    elevation: float
    """The sun's, in degrees."""
    sunlight: Colour
    skylight: Colour
    zenith: Colour
    horizon: Colour
    clarity: float
    lamps: float


HOURS: dict[TimeOfDay, _Hour] = {
    "dawn": _Hour(11, (0.72, 0.52, 0.42), (0.62, 0.62, 0.76), (0.3, 0.38, 0.62), (0.88, 0.75, 0.74), 0.5, 0.5),
    "morning": _Hour(30, (0.66, 0.6, 0.48), (0.58, 0.63, 0.72), (0.24, 0.45, 0.82), (0.8, 0.86, 0.92), 0.8, 0),
    "noon": _Hour(62, (0.55, 0.52, 0.44), (0.58, 0.62, 0.7), (0.17, 0.4, 0.85), (0.72, 0.83, 0.94), 1.4, 0),
    "afternoon": _Hour(38, (0.68, 0.57, 0.4), (0.56, 0.59, 0.68), (0.22, 0.44, 0.78), (0.86, 0.86, 0.82), 1.1, 0),
    "sunset": _Hour(13, (1.0, 0.6, 0.28), (0.58, 0.52, 0.62), (0.22, 0.26, 0.52), (0.97, 0.68, 0.46), 0.9, 0.7),
    "overcast": _Hour(50, (0.16, 0.16, 0.15), (0.8, 0.82, 0.85), (0.55, 0.6, 0.68), (0.78, 0.8, 0.82), 0.45, 0.2),
}


def daylight(rng: np.random.Generator, time: TimeOfDay, visibility: float) -> Lighting:
    hour = HOURS[time]
    sun = direction(rng.uniform(0, 2 * np.pi), np.radians(hour.elevation * rng.uniform(0.85, 1.15)))
    # Walls see half the sky, more of it on the sun's side, and undersides only the ground.
    exposure = np.array([[0.86, 0.86], [0.8, 0.8], [0.62, 1.0]]) + 0.05 * np.outer(sun, [-1, 1])
    clouds = rng.uniform(0.75, 0.9) if time == "overcast" else rng.uniform(0.15, 0.55)
    visibility *= hour.clarity * rng.uniform(0.8, 1.25)
    ambient = exposure[..., None] * hour.skylight
    return Lighting(sun, hour.sunlight, ambient, hour.zenith, hour.horizon, visibility, 1, clouds, hour.lamps)
