"""An untrained base in diffusers' layout, small enough to pretrain on a CPU."""

from collections.abc import Sequence
from pathlib import Path

import torch
from diffusers import UniPCMultistepScheduler, WanTransformer3DModel
from transformers import ByT5Tokenizer, UMT5Config, UMT5EncoderModel

from panoworld.arrays import Pixels
from panoworld.models.codecs import pixels_to_video
from panoworld.models.patch_codec import PatchCodec
from panoworld.models.settings import SmallBase
from panoworld.models.shapes import WanShape

_FLOW_SHIFT = 5.0


def write_small_base(folder: Path, size: SmallBase, clips: Sequence[Pixels]) -> None:
    """Fit a codec to `clips`, and save it beside a random transformer and text encoder."""
    torch.manual_seed(size.seed)
    PatchCodec.fit([pixels_to_video(clip) for clip in clips], size.latent_channels).save_pretrained(folder / "vae")

    WanTransformer3DModel(**WanShape.of_small(size).diffusers_config()).save_pretrained(folder / "transformer")

    tokenizer = ByT5Tokenizer(extra_ids=0)
    tokenizer.save_pretrained(folder / "tokenizer")
    width = size.text_size
    text = UMT5Config(vocab_size=len(tokenizer), d_model=width, d_kv=width // 4, d_ff=width, num_layers=1, num_heads=4)
    UMT5EncoderModel(text).save_pretrained(folder / "text_encoder")

    scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=_FLOW_SHIFT)
    scheduler.save_pretrained(folder / "scheduler")
