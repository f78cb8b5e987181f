"""What a trained causal model does over a long flight: its rate, its growth, its drift and its memory of places."""

import resource
import time
from typing import Any

import numpy as np
from pydantic import Field

from panoworld.arrays import Floats, Pixels
from panoworld.evaluation.fidelity import psnr
from panoworld.evaluation.scoring import estimates
from panoworld.generation.pipeline import PanoWorldPipeline
from panoworld.generation.settings import Placement
from panoworld.media.sharpness import sharpness
from panoworld.media.video import PLAYBACK_FPS
from panoworld.progress import progress_bar
from panoworld.simulation.flights import simulate_clip
from panoworld.simulation.settings import SimulationSettings

_PARTS = 10
_OUTBOUND_CHUNKS, _CIRCLE_CHUNKS = 10, 40


class FlightBenchSettings(Placement):
    model: str
    frames: int = Field(10_000, ge=200, description="Of the long flight.")
    returns: int = Field(16, ge=2, description="Flights that come back to a place.")


def bench_flight(settings: FlightBenchSettings) -> dict[str, Any]:
    placement = settings.base, settings.device, settings.precision, settings.tuning
    pipeline = PanoWorldPipeline.from_pretrained(settings.model, *placement)
    scenes = SimulationSettings(height=pipeline.config.default_height, split="test")
    photos = [next(simulate_clip(scenes, index)[1]) for index in range(settings.returns)]
    parts = _long_flight(pipeline, photos[0], settings.frames)
    returns = [_return(pipeline, photo) for photo in progress_bar("returns", len(photos), "flight", photos)]
    fps = pipeline.config.chunk_frames / float(np.median([part["chunk_seconds"] for part in parts]))
    return {
        "photo": _looks(photos[0][None]),
        "tenths": parts,
        "return_psnr": {name: {"mean": mean, "margin": margin} for name, (mean, margin) in estimates(returns).items()},
        "results": [{"name": "against_playback", "speedup": fps / PLAYBACK_FPS, "fps": fps}],
    }


def _long_flight(pipeline: PanoWorldPipeline, photo: Pixels, frames: int) -> list[dict[str, float]]:
    """For each tenth of a flight that weaves onward and never comes back."""
    flight, length = pipeline.start_flight(photo), pipeline.config.chunk_frames
    chunks = -(-frames // (length * _PARTS))
    moves = _level_moves(np.sin(np.arange(chunks * _PARTS * length) / 100), pipeline.config.clip.step)
    parts = []
    for part in progress_bar("long flight", _PARTS, "tenth", moves.reshape(_PARTS, chunks, length, 3)):
        seconds, looks = [], []
        for chunk in part:
            began = time.perf_counter()
            made = flight.advance(chunk)
            seconds.append(time.perf_counter() - began)
            looks.append(_looks(made))
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        means = {name: mean for name, (mean, _) in estimates(looks).items()}
        parts.append({"chunk_seconds": float(np.median(seconds)), "peak_mb": peak_mb, **means})
    return parts


def _return(pipeline: PanoWorldPipeline, photo: Pixels) -> dict[str, float]:
    """Fly out, and round a circle to where it began. On the far side a copy of the flight forgets all it has seen."""
    length, step = pipeline.config.chunk_frames, pipeline.config.clip.step
    # Both visits fall within chunks, and not on the frames that the bank keeps.
    outbound, circle = _OUTBOUND_CHUNKS * length - length // 2, _CIRCLE_CHUNKS * length + 1
    moves = _level_moves(np.concatenate([np.zeros(outbound), 2 * np.pi * np.arange(circle) / circle]), step)
    flight, halfway = pipeline.start_flight(photo), (_OUTBOUND_CHUNKS + _CIRCLE_CHUNKS // 2) * length
    earlier = list(flight.follow([moves[:halfway]]))[outbound - 1]
    forgetful = pipeline.resume_flight(flight.save())
    forgetful.bank.positions += 1e6
    ours, theirs = (psnr(list(each.follow([moves[halfway:]]))[-1], earlier) for each in (flight, forgetful))
    return {"with_bank": ours, "without": theirs, "gain": ours - theirs}


def _level_moves(headings: Floats, step: float) -> Floats:
    return np.stack([step * np.cos(headings), step * np.sin(headings), np.zeros_like(headings)], axis=1)


def _looks(frames: Pixels) -> dict[str, float]:
    """Grey would lose contrast and colour, and noise would gain sharpness."""
    frame = frames[-1]
    colour = np.ptp(frame, axis=-1).mean()
    return {"contrast": float(frame.std()), "colour": float(colour), "sharpness": sharpness(frame)}
