"""Other people's axes, and how a pose in them becomes a pose in ours."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Floats
from panoworld.media.log_settings import AxesName


@dataclass(frozen=True)
class Axes:
    description: str
    world: str
    """Our x, y and z, each as a signed axis of their world."""
    body: str
    """Forward, left and up, each as a signed axis of their camera."""
    euler_order: str
    """The body axes of yaw, pitch and roll."""
    euler_signs: tuple[int, int, int] = (1, 1, 1)
    metres: float = 1.0

    def summary(self, scale: float) -> str:
        return f"{self.description}; {scale:g} m a unit"

    def positions(self, positions: Floats) -> Floats:
        return positions @ _matrix(self.world).T

    def rotations(self, rotations: Rotation) -> Rotation:
        # A left-handed preset mirrors both world and body, which is the same as negating both matrices.
        world, body = (_matrix(axes) for axes in (self.world, self.body))
        hand = np.linalg.det(world)
        return Rotation.from_matrix(hand * world) * rotations * Rotation.from_matrix(hand * body.T)

    def from_angles(self, angles: Floats, order: str | None = None) -> Rotation:
        """Rotations, still in these axes, from yaw, pitch and roll (N, 3) in radians, applied in the given order."""
        order = order or self.euler_order
        return Rotation.from_euler(order, (angles * self.euler_signs)[:, [*map(self.euler_order.index, order)]])


AXES: dict[AxesName, Axes] = {
    "enu": Axes("ENU axes (z up, body forward-left-up)", "+x +y +z", "+x +y +z", "ZYX"),
    "ned": Axes("NED axes (z down, body forward-right-down)", "+y +x -z", "+x -y -z", "ZYX"),
    "opencv": Axes("OpenCV axes (x right, y down, z forward)", "+z -x -y", "+z -x -y", "YXZ"),
    "opengl": Axes("OpenGL axes (x right, y up, z back)", "-z -x +y", "-z -x +y", "YXZ"),
    "unity": Axes("Unity axes (x right, y up, z forward)", "+z -x +y", "+z -x +y", "YXZ"),
    "unreal": Axes("Unreal axes (x forward, y right, z up)", "+x -y +z", "+x -y +z", "ZYX", (1, -1, -1), 0.01),
}


def inverted(translations: Floats, rotations: Rotation) -> tuple[Floats, Rotation]:
    """Camera-to-world poses from world-to-camera ones."""
    to_world = rotations.inv()
    return -to_world.apply(translations), to_world


def _matrix(signed_axes: str) -> Floats:
    return np.array([np.eye(3)["xyz".index(axis)] * int(f"{sign}1") for sign, axis in map(tuple, signed_axes.split())])
