"""The eight outdoor environments. Each builds its most detailed part around the origin, where flights start."""

from collections.abc import Callable
from typing import NamedTuple

from panoworld.simulation.environments import built, wild
from panoworld.simulation.environments.site import Site
from panoworld.simulation.settings import Environment


class Landscape(NamedTuple):
    build: Callable[[Site], None]
    subject: str
    visibility: float
    """Metres, on a day of average haze."""


LANDSCAPES: dict[Environment, Landscape] = {
    "town": Landscape(built.town, "A town street with houses, trees and parked cars", 500),
    "forest": Landscape(wild.forest, "A forest of pines and broadleaf trees", 260),
    "canyon": Landscape(wild.canyon, "A river between red canyon walls", 700),
    "harbour": Landscape(built.harbour, "A harbour with boats, cranes and containers", 600),
    "desert": Landscape(wild.desert, "Desert dunes with cacti and mesas", 1200),
    "farmland": Landscape(built.farmland, "Fields and fences around a farm", 900),
    "snow": Landscape(wild.snow, "Cabins and firs below snowy mountains", 1400),
    "industrial": Landscape(built.industrial, "An industrial yard with tanks, pipes and chimneys", 320),
}
