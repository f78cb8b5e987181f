"""An optional last stage for a base that the recipe trained itself: every weight learns together."""

from torch import Tensor

from panoworld.training.samples import Batch
from panoworld.training.stages.stage import FlowStage


class Joint(FlowStage):
    def unfreeze(self) -> None:
        self.model.requires_grad_(True)

    def forward(self, batch: Batch, update: int) -> Tensor:
        # A flight's first clip has no memory, so the model must do as well without it.
        return self.flow_loss(batch, batch.centres, batch.anchors if update % 2 else None)
