"""The training stages, by the names that recipes use."""

from panoworld.generation.bundle import Bundle
from panoworld.training.settings import TrainingSettings
from panoworld.training.stages.action import Action
from panoworld.training.stages.causal import Causal
from panoworld.training.stages.decoder import DecoderDistillation
from panoworld.training.stages.dmd import Dmd
from panoworld.training.stages.joint import Joint
from panoworld.training.stages.memory import Memory
from panoworld.training.stages.ode import Ode
from panoworld.training.stages.panorama import Panorama
from panoworld.training.stages.pretrain import Pretrain
from panoworld.training.stages.rolling import Rolling
from panoworld.training.stages.stage import Stage

STAGES: dict[str, type[Stage]] = {
    "pretrain": Pretrain,
    "panorama": Panorama,
    "action": Action,
    "memory": Memory,
    "joint": Joint,
    "causal": Causal,
    "ode": Ode,
    "dmd": Dmd,
    "rolling": Rolling,
    "decoder": DecoderDistillation,
}


def load_stage(bundle: Bundle, settings: TrainingSettings) -> Stage:
    return STAGES[settings.stage].load(bundle, settings)
