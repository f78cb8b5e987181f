"""Stage 3: GMA learns to recall past views, first on frame pairs and then on whole windows."""

from dataclasses import replace

from torch import Tensor

from panoworld.models.transformer import Anchors
from panoworld.training.samples import Batch
from panoworld.training.stages.stage import FlowStage


class Memory(FlowStage):
    def unfreeze(self) -> None:
        self.model.add_branch("gma").requires_grad_(True)

    def forward(self, batch: Batch, update: int) -> Tensor:
        assert batch.centres is not None
        assert batch.anchors is not None
        if update >= self.settings.pair_updates:
            return self.flow_loss(batch, batch.centres, batch.anchors)
        # With no frame given, the one anchor is all there is to go on.
        still = replace(batch, latents=batch.latents[:, :, :1], noise=batch.noise[:, :, :1])
        anchor = Anchors(batch.anchors.latents[:, :, -1:], batch.anchors.centres[:, -1:])
        return self.flow_loss(still, batch.centres[:, :1], anchor, given_frames=0)
