"""Model bundles: safetensors and JSON, never pickle.

panoworld.json                      a BundleConfig, written last
pytorch_lora_weights.safetensors    the peft LoRA, as diffusers' load_lora_weights reads it
dprc.safetensors, gma.safetensors   the branches
student.safetensors                 a causal model's LoRA over all of the above, and beside it the critic's
decoder.safetensors                 the light decoder
base/                               only a base that the recipe trained itself, which exists nowhere else
"""

import functools
import hashlib
import itertools
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from diffusers import UniPCMultistepScheduler, WanTransformer3DModel
from peft import LoraConfig
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from panoworld.errors import InputError
from panoworld.generation.settings import (
    CONFIG_FILE,
    OWN_BASE,
    REGISTRY_SCHEME,
    BundleConfig,
    ModelSettings,
    check_height,
    not_a_bundle,
)
from panoworld.models.base import BasePin, hash_folder, local_folder
from panoworld.models.codecs import Codec, load_codec
from panoworld.models.light_decoder import LightDecoder
from panoworld.models.roles import Adapter, adapter_of, merge_adapter
from panoworld.models.settings import Precision, torch_dtype
from panoworld.models.shapes import WanShape
from panoworld.models.text import TextEncoder
from panoworld.models.transformer import PanoTransformer
from panoworld.settings import digest

_LORA_FILE = "pytorch_lora_weights.safetensors"
_LORA_LAYERS = ["to_q", "to_k", "to_v", "to_out.0", "ffn.net.0.proj", "ffn.net.2"]
_TEACHER_FILES = {"panorama": _LORA_FILE, "action": "dprc.safetensors", "memory": "gma.safetensors"}
_STAGE_FILES = _TEACHER_FILES | {
    "causal": "student.safetensors",
    "dmd": "critic.safetensors",
    "decoder": "decoder.safetensors",
}


@dataclass(frozen=True)
class Bundle:
    folder: Path
    config: BundleConfig
    base: BasePin
    """Where the base is found from here."""

    @classmethod
    def open(cls, location: str, base: str | None = None) -> Bundle:
        """`base` names another copy of the base, for when it has moved."""
        if location.startswith(REGISTRY_SCHEME):
            fix = "Pass it through panoworld_actors.registry.fetch_model, which gives its location"
            raise InputError(location, "names a model in the MLflow registry", fix)
        folder = local_folder(location)
        if not (folder / CONFIG_FILE).is_file():
            raise not_a_bundle(location)
        config = BundleConfig.read((folder / CONFIG_FILE).read_bytes(), location)
        for stage, name in _stage_files(config).items():
            if not (folder / name).is_file():
                raise InputError(location, f"lacks {name}, which its {stage} stage made", "Copy the whole bundle")
        if base is None and config.base.location == OWN_BASE:
            base = str(folder / OWN_BASE)
        pin = config.base.model_copy(update={"location": base, "revision": None}) if base else config.base
        return cls(folder, config, pin)

    @classmethod
    def create(cls, folder: Path, settings: ModelSettings, base: str | None = None) -> Bundle:
        """A bundle with nothing trained, over the `base` named or else the one already in `folder`."""
        pin = BasePin.take(base or str(folder / OWN_BASE))
        check_height(settings.clip.height, WanShape.of_checkpoint(pin.location, pin.revision).token_side, "clip.height")
        recorded = pin if base else pin.model_copy(update={"location": OWN_BASE})
        return _finish(folder, BundleConfig(**dict(settings), base=recorded))

    @functools.cached_property
    def shape(self) -> WanShape:
        return WanShape.of_checkpoint(self.base.location, self.base.revision)

    @functools.cached_property
    def fingerprint(self) -> str:
        """The same for every copy of this model, and for no other."""
        contents = []
        for name in _stage_files(self.config).values():
            with (self.folder / name).open("rb") as file:
                contents.append(hashlib.file_digest(file, "sha256").hexdigest())
        return digest(self.config.base.hashes, self.config.architecture, self.config.causal, contents)

    def load_transformer(self, merge_lora: bool = True) -> PanoTransformer:
        """The bidirectional model, on the CPU, in fp32. A LoRA that is not to be trained further is merged."""
        backbone = WanTransformer3DModel.from_pretrained(self.base.component("transformer"), use_safetensors=True)
        model = PanoTransformer(backbone, self.config.architecture)
        for stage, name in _stage_files(self.config).items():
            if stage == "panorama":
                backbone.load_lora_adapter(self._read(name), adapter_name="default")
                if merge_lora:
                    backbone.fuse_lora()
                    backbone.unload_lora()
            elif stage in _TEACHER_FILES:
                model.add_branch(Path(name).stem).load_state_dict(self._read(name))
        return model.requires_grad_(False).eval()

    def load_generator(self) -> PanoTransformer:
        """The model that flies: the student, if there is one."""
        model = self.load_transformer()
        if student := self.read_adapter("student"):
            merge_adapter(model, "student", student)
        return model

    def read_adapter(self, name: Adapter) -> dict[str, Tensor] | None:
        file = f"{name}.safetensors"
        return self._read(file) if file in _stage_files(self.config).values() else None

    def load_light_decoder(self) -> LightDecoder | None:
        if self.config.light_decoder is None:
            return None
        decoder = LightDecoder(self.shape.latent_channels, self.shape.latent_side, self.config.light_decoder)
        decoder.load_state_dict(self._read(_STAGE_FILES["decoder"]))
        return decoder.requires_grad_(False)

    def _read(self, name: str) -> dict[str, Tensor]:
        try:
            return load_file(self.folder / name)
        except SafetensorError:
            raise InputError(str(self.folder / name), "is damaged", "Copy the bundle again") from None

    def load_codec(self, device: torch.device, precision: Precision = "fp32") -> Codec:
        return load_codec(self.base.component("vae"), self.config.architecture.wrap != "off", device, precision)

    def load_text_encoder(self, device: torch.device, precision: Precision = "fp32") -> TextEncoder:
        folders = self.base.component("tokenizer"), self.base.component("text_encoder")
        return TextEncoder(*folders, self.config.architecture.text_tokens, device, torch_dtype(precision))

    def load_scheduler(self) -> UniPCMultistepScheduler:
        return UniPCMultistepScheduler.from_pretrained(self.base.component("scheduler"))

    def save_trained(self, folder: Path, stage: str, weights: Mapping[str, Tensor], **settings: Any) -> Bundle:
        """Copy this bundle to `folder`, with the `weights` that `stage` trained and the `settings` that it chose."""
        shutil.copytree(self.folder, folder, ignore=shutil.ignore_patterns(CONFIG_FILE), dirs_exist_ok=True)
        parts: dict[str, dict[str, Tensor]] = {}
        for name, tensor in weights.items():
            part, _, inner = name.partition(".")
            if adapter := adapter_of(name):
                part, inner = adapter, name
            elif stage == "decoder":
                part, inner = stage, name
            elif ".lora_" in name:
                part, inner = Path(_LORA_FILE).stem, f"transformer.{inner.replace('.default.', '.')}"
            parts.setdefault(part, {})[inner] = tensor.contiguous()
        pin = self.config.base
        if backbone := parts.pop("backbone", None):
            transformer = folder / OWN_BASE / "transformer"
            save_file(backbone, transformer / "diffusion_pytorch_model.safetensors", {"format": "pt"})
            pin = pin.model_copy(update={"hashes": pin.hashes | {"transformer": hash_folder(transformer)}})
            (folder / _LORA_FILE).unlink(missing_ok=True)
        for part, tensors in parts.items():
            save_file(tensors, folder / f"{part}.safetensors", {"format": "pt"})
        settings |= {"base": pin, "stages": (*self.config.stages, stage)}
        return _finish(folder, self.config.model_copy(update=settings))


def add_lora(model: PanoTransformer) -> None:
    """Give the backbone a LoRA, unless it has one. Alpha equals the rank, so the file needs no scale beside it."""
    if not getattr(model.backbone, "peft_config", None):
        rank = model.architecture.lora_rank
        model.backbone.add_adapter(LoraConfig(r=rank, lora_alpha=rank, target_modules=_LORA_LAYERS))


def _stage_files(config: BundleConfig) -> dict[str, str]:
    """The joint stage merges the LoRA into the base."""
    since_joint = tuple(itertools.takewhile(lambda stage: stage != "joint", reversed(config.stages)))
    return {
        stage: name
        for stage, name in _STAGE_FILES.items()
        if stage in (since_joint if name == _LORA_FILE else config.stages)
    }


def _finish(folder: Path, config: BundleConfig) -> Bundle:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CONFIG_FILE).write_text(config.model_dump_json(indent=2), encoding="utf-8")
    return Bundle.open(str(folder))
