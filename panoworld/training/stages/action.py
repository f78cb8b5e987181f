"""Stage 2: DPRC learns how translation changes the view."""

from torch import Tensor

from panoworld.training.samples import Batch
from panoworld.training.stages.stage import FlowStage


class Action(FlowStage):
    def unfreeze(self) -> None:
        self.model.add_branch("dprc").requires_grad_(True)

    def forward(self, batch: Batch, _update: int) -> Tensor:
        return self.flow_loss(batch, batch.centres)
