"""A training stage as a Ray Train run: DeepSpeed ZeRO in the workers, fed by Ray Data."""
