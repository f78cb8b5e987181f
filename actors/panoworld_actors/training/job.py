"""What the driver tells the workers of a training run."""

from dataclasses import dataclass

from panoworld import storage
from panoworld.training.settings import TrainingSettings
from panoworld_actors.cluster import ClusterProfile


@dataclass(frozen=True)
class TrainingJob:
    model: str
    """The bundle to start from."""
    windows: str
    """The encode job's index."""
    folder: str
    """Where the checkpoints and results go. A job that finds checkpoints there resumes."""
    settings: TrainingSettings
    profile: ClusterProfile

    @property
    def trained_model(self) -> str:
        return storage.join(self.folder, "model")
