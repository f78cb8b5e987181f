"""Before the paper's stages, the small recipes train the image-to-video base that the paper downloads."""

from torch import Tensor

from panoworld.training.samples import Batch
from panoworld.training.stages.stage import FlowStage


class Pretrain(FlowStage):
    def unfreeze(self) -> None:
        self.model.backbone.requires_grad_(True)

    def forward(self, batch: Batch, _update: int) -> Tensor:
        return self.flow_loss(batch)
