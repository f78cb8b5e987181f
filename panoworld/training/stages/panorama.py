"""Stage 1: a LoRA adapts the base to panoramas. It needs no poses."""

from torch import Tensor

from panoworld.generation.bundle import add_lora
from panoworld.training.samples import Batch
from panoworld.training.stages.stage import FlowStage


class Panorama(FlowStage):
    merges_lora = False

    def unfreeze(self) -> None:
        add_lora(self.model)
        for name, parameter in self.model.named_parameters():
            parameter.requires_grad_(".lora_" in name)

    def forward(self, batch: Batch, _update: int) -> Tensor:
        return self.flow_loss(batch)
