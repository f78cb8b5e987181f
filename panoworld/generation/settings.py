"""What a bundle says about itself, and the limits on a request."""

from pydantic import Field

from panoworld.models.base import BasePin
from panoworld.models.settings import Architecture
from panoworld.settings import ClipShape, Settings

BUNDLE_FORMAT_VERSION = 1
MAX_FRAMES = 100_000


class Sampling(Settings):
    steps: int = Field(30, ge=1, le=1000)
    guidance: float = Field(5.0, ge=1, description="Classifier-free guidance on the prompt; 1 turns it off.")


class AnchorRule(Settings):
    """Which past views GMA is given."""

    count: int = Field(4, ge=1)
    nearest: float = Field(0.2, ge=0, description="Metres from the clip's first frame.")
    farthest: float = Field(2.0, gt=0, description="In training only: in generation any past view may be recalled.")


class ModelSettings(Settings):
    """What a recipe chooses for a model before any stage trains it."""

    clip: ClipShape = ClipShape()
    architecture: Architecture = Architecture()
    sampling: Sampling = Sampling()
    anchors: AnchorRule = AnchorRule()


class BundleConfig(ModelSettings):
    format_version: int = BUNDLE_FORMAT_VERSION
    base: BasePin
    stages: tuple[str, ...] = ()
    """The training stages so far, in order."""
