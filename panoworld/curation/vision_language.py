"""Captions and quality scores from any chat model that transformers loads for images and text."""

import functools
import re
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from panoworld import storage
from panoworld.arrays import Pixels
from panoworld.curation.settings import Captioner
from panoworld.download_cache import cached_folder
from panoworld.errors import InputError

CAPTION_PROMPT = (
    "These are 360° views of one place. Describe the place, its layout and its light in two or three sentences. "
    "Say nothing of the camera, and nothing of anything moving."
)
RATINGS = {"excellent": 1.0, "good": 0.75, "fair": 0.5, "poor": 0.25, "bad": 0.0}
_MOTION = re.compile(
    r"\b(cameras?|drones?|motion|mov(es?|ed|ing|ements?)|fl(y|ies|ying|ight)|pan(s|ning)|zoom\w*|rotat\w+|orbit\w*"
    r"|(ascend|descend|hover|walk|travel|approach)(s|l?ing|es)|driv(es|ing)|rid(es|ing)|forwards?|backwards?)\b",
    re.IGNORECASE,
)


class VisionLanguageModel:
    def __init__(self, settings: Captioner) -> None:
        name = str(settings.model)
        folder = str(cached_folder(name)) if name.startswith(storage.S3) else name
        device, dtype = ("cuda", torch.bfloat16) if settings.gpus else ("cpu", torch.float32)
        try:
            # Some processors cut each picture into a dozen tiles, which 21 frames would not leave room for.
            self._processor = AutoProcessor.from_pretrained(folder, do_image_splitting=False)
            self._model = AutoModelForImageTextToText.from_pretrained(folder, dtype=dtype).to(device).eval()
        except (OSError, ValueError, ImportError) as error:
            cause = f"could not be loaded as a vision-language model ({str(error).strip().splitlines()[0]})"
            raise InputError(name, cause, "Check `captioner.model`, and install panoworld[captions]") from None
        self._settings = settings

    @torch.inference_mode()
    def caption(self, clip: Pixels) -> str:
        inputs = self._prepare(_spread(clip, self._settings.frames), CAPTION_PROMPT)
        tokens = self._model.generate(**inputs, max_new_tokens=self._settings.max_tokens, do_sample=False)
        return without_motion(
            self._processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        )

    @torch.inference_mode()
    def quality(self, clip: Pixels, aspect: str = "quality") -> float:
        """As Q-Align: the expected rating over five words, from 0 to 1, averaged over a few frames."""
        question, answer_start = f"How would you rate the {aspect} of this image?", f"The {aspect} of the image is"
        words, scores = self._rating_tokens(answer_start), []
        for frame in _spread(clip, self._settings.scored_frames):
            inputs = self._prepare([frame], question, answer_start)
            chances = self._model(**inputs, logits_to_keep=1).logits[0, -1, words].float().softmax(0).cpu()
            scores.append(float(chances @ torch.tensor(list(RATINGS.values()))))
        return float(np.mean(scores))

    def _rating_tokens(self, answer_start: str) -> list[int]:
        """The first token of each rating, as it is written after `answer_start`."""
        encode = functools.partial(self._processor.tokenizer.encode, add_special_tokens=False)
        tokens = [encode(f"{answer_start} {word}")[len(encode(answer_start))] for word in RATINGS]
        if len(set(tokens)) < len(RATINGS):
            cause = f"cannot score quality, since some of {', '.join(RATINGS)} begin with the same token"
            raise InputError(str(self._settings.model), cause, "Name another model")
        return tokens

    def _prepare(self, frames: list[Image.Image], question: str, answer_start: str = "") -> Any:
        content = [*({"type": "image", "image": frame} for frame in frames), {"type": "text", "text": question}]
        chat = [{"role": "user", "content": content}]
        if answer_start:
            chat.append({"role": "assistant", "content": [{"type": "text", "text": answer_start}]})
        inputs = self._processor.apply_chat_template(
            chat,
            add_generation_prompt=not answer_start,
            continue_final_message=bool(answer_start),
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )
        return inputs.to(self._model.device, self._model.dtype)


def without_motion(text: str) -> str:
    """The distinct, finished sentences that name no motion. The path alone must say how the camera moves."""
    sentences = re.split(r"(?<=[.!?])\s+", " ".join(text.split()))
    finished = [sentence for sentence in sentences if sentence.endswith((".", "!", "?"))] or sentences
    return " ".join(dict.fromkeys(sentence for sentence in finished if not _MOTION.search(sentence)))


def _spread(clip: Pixels, count: int) -> list[Image.Image]:
    places = np.unique(np.rint(np.linspace(0, len(clip) - 1, count)).astype(int))
    return [Image.fromarray(clip[place]) for place in places]
