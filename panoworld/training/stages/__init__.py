"""The training stages, by the names that recipes use."""

from panoworld.training.stages.action import Action
from panoworld.training.stages.memory import Memory
from panoworld.training.stages.panorama import Panorama
from panoworld.training.stages.pretrain import Pretrain
from panoworld.training.stages.stage import Stage

STAGES: dict[str, type[Stage]] = {"pretrain": Pretrain, "panorama": Panorama, "action": Action, "memory": Memory}
