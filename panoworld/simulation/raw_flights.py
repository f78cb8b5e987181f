"""Flights as a drone records them: shaky video, and a log with its own clock and faults."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

from panoworld import storage
from panoworld.arrays import Floats, Pixels
from panoworld.geometry.poses import Trajectory
from panoworld.media.video import write_video
from panoworld.settings import digest
from panoworld.simulation.raw_settings import RawFlightSettings
from panoworld.simulation.renderer import render
from panoworld.simulation.scenes import Scene, make_scene

_TRUTH_RATE = 400
_METRES_PER_BLOCK = 2.0


@dataclass(frozen=True)
class RawFlight:
    truth: Trajectory
    """Exact poses on the video's clock, over the whole of the log."""
    log: Trajectory
    frame_times: Floats
    scene: Scene

    def frames(self, height: int, samples: int = 2) -> Iterator[Pixels]:
        poses = self.truth.at(self.frame_times)
        for position, rotation in zip(poses.positions, poses.orientations, strict=True):
            yield render(self.scene, position, height, rotation, samples)


def write_raw_flight(folder: str, settings: RawFlightSettings, index: int) -> str:
    """Write NAME/flight.mp4 with its log and flight.yaml, unless it is there already. Returns the video's location."""
    name = f"{index:04d}-{digest(settings.model_dump(exclude={'flights'}))[:8]}"
    video = storage.join(folder, name, "flight.mp4")
    if not storage.exists(video):
        flight = simulate_raw_flight(settings, index)
        storage.write_bytes(storage.join(folder, name, "flight.tum"), flight.log.to_tum().encode())
        storage.write_bytes(storage.join(folder, name, "flight.yaml"), f"caption: {flight.scene.caption}\n".encode())
        write_video(video, flight.frames(settings.height), fps=settings.fps)
    return video


def simulate_raw_flight(settings: RawFlightSettings, index: int) -> RawFlight:
    """A flight that weaves, climbs, rolls and pitches, and keeps turning so that the scene crosses the seam."""
    rng = np.random.default_rng([settings.seed, 2, index])
    times = np.arange(-max(settings.faults.lead, 0), settings.seconds + 1, 1 / _TRUTH_RATE)
    # The path is a function of distance, so that a faster flight is the same path flown sooner.
    speeds = settings.speed * (1 + 0.15 * _waves(rng, times, 0.05, 0.2))
    distance = cumulative_trapezoid(speeds, times, initial=0)
    bearing = rng.uniform(-np.pi, np.pi) + _waves(rng, distance, 0.02, 0.08)
    altitude = 2.2 + 0.6 * _waves(rng, distance, 0.03, 0.08)
    level = cumulative_trapezoid(np.column_stack([np.cos(bearing), np.sin(bearing)]), distance, axis=0, initial=0)
    yaw = rng.uniform(-180, 180) + rng.choice([-25, 25]) * times + 20 * _waves(rng, times, 0.1, 0.4)
    tilts = [settings.shake * (8 * _waves(rng, times, 0.2, 1.0) + 0.3 * _waves(rng, times, 2, 6)) for _ in "yx"]
    rotations = Rotation.from_euler("ZYX", np.column_stack([yaw, *tilts]), degrees=True)
    truth = Trajectory(times, np.column_stack([level, altitude]), rotations)

    blocks = int(np.clip(distance[-1] / _METRES_PER_BLOCK, 16, 64))
    scene = make_scene(rng, truth.positions[:: _TRUTH_RATE // 20], blocks)
    frame_times = np.arange(round(settings.seconds * settings.fps)) / settings.fps
    return RawFlight(truth, record_log(rng, truth, settings), frame_times, scene)


def record_log(rng: np.random.Generator, truth: Trajectory, settings: RawFlightSettings) -> Trajectory:
    """The log of a flight, on a clock that starts at zero."""
    faults = settings.faults
    clock = np.arange(0, truth.times[-1] + faults.lead, 1 / settings.log_rate)
    exact = truth.at(clock - faults.lead)
    positions = exact.positions + rng.normal(0, faults.position_jitter, (len(clock), 3))
    for start in rng.integers(len(clock), size=rng.poisson(faults.spikes * clock[-1])):
        positions[start : start + rng.integers(1, 2 + int(settings.log_rate / 10))] += rng.normal(0, 3, 3)
    axis = rng.normal(size=3)
    drift = Rotation.from_rotvec(np.outer(faults.drift * clock, axis / np.linalg.norm(axis)), degrees=True)
    jitter = Rotation.from_rotvec(rng.normal(0, faults.attitude_jitter, (len(clock), 3)), degrees=True)
    return Trajectory(clock, positions, drift * exact.orientations * jitter)


def _waves(rng: np.random.Generator, along: Floats, slowest: float, fastest: float) -> Floats:
    """A smooth signal within ±1.5, of three waves with frequencies in the given range."""
    phases = 2 * np.pi * (np.outer(along, rng.uniform(slowest, fastest, 3)) + rng.random(3))
    return np.asarray(np.sin(phases).sum(1) / 2)
