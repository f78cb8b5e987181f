"""Panoramic flights from one 360° photo and a camera path."""

from typing import TYPE_CHECKING, Any

from panoworld.errors import InputError
from panoworld.imports import heavy_imports

if TYPE_CHECKING:
    from panoworld.generation.pipeline import PanoWorldPipeline

__all__ = ["InputError", "PanoWorldPipeline"]


def __getattr__(name: str) -> Any:
    # torch and diffusers take seconds to import, and curation needs neither.
    if name == "PanoWorldPipeline":
        with heavy_imports():
            from panoworld.generation.pipeline import PanoWorldPipeline

        return PanoWorldPipeline
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
