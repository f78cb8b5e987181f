"""Prompts to embeddings, as Wan makes them."""

from pathlib import Path
from typing import Self

import torch
from diffusers.pipelines.wan.pipeline_wan import prompt_clean
from torch import Tensor
from torch.nn import functional
from transformers import AutoTokenizer, UMT5EncoderModel


class TextEncoder:
    def __init__(self, tokenizer: Path, weights: Path, tokens: int, device: torch.device, dtype: torch.dtype) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(tokenizer)
        self._model = UMT5EncoderModel.from_pretrained(weights, use_safetensors=True, dtype=dtype).to(device)
        self._tokens = tokens

    def to(self, device: torch.device) -> Self:
        self._model.to(device)
        return self

    def encode(self, prompt: str) -> Tensor:
        """(tokens of the prompt, features), without padding."""
        inputs = self._tokenizer(prompt_clean(prompt), max_length=self._tokens, truncation=True, return_tensors="pt")
        embedding: Tensor = self._model(inputs.input_ids.to(self._model.device)).last_hidden_state[0]
        return embedding.float()


def pad_embeddings(embeddings: list[Tensor], tokens: int) -> Tensor:
    """(B, tokens, features). Wan was trained with zeroed, unmasked padding, so the length matters."""
    return torch.stack([functional.pad(embedding, (0, 0, 0, tokens - len(embedding))) for embedding in embeddings])
