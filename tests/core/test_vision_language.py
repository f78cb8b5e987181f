"""transformers' own Qwen3-VL classes, with tiny random weights and the real checkpoints' picture sizes."""

import numpy as np
import pytest
import torch
import transformers

from panoworld import InputError
from panoworld.curation.settings import Captioner
from panoworld.curation.vision_language import CAPTION_PROMPT, RATINGS, VisionLanguageModel

pytest.importorskip("torchvision")
PICTURE = "<|vision_start|><|image_pad|><|vision_end|>"
MARKS = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
CHAT = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{% for part in turn.content %}"
    f"{{{{ part.text if part.type == 'text' else '{PICTURE}' }}}}"
    "{% endfor %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CLIP = np.random.default_rng(0).integers(256, size=(3, 480, 960, 3), dtype=np.uint8)


def tiny_qwen(folder, known_words):
    tokenizer = transformers.Qwen2Tokenizer().train_new_from_iterator([known_words], 400, new_special_tokens=MARKS)
    sizes = {"patch_size": 16, "merge_size": 2, "size": {"shortest_edge": 1 << 16, "longest_edge": 1 << 24}}
    pictures, videos = transformers.Qwen2VLImageProcessor(**sizes), transformers.Qwen3VLVideoProcessor()
    transformers.Qwen3VLProcessor(pictures, tokenizer, videos, CHAT).save_pretrained(folder)
    small = {"hidden_size": 16, "intermediate_size": 16}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 128}
    names = ["vision_start_token_id", "vision_end_token_id", "image_token_id", "video_token_id"]
    config = transformers.Qwen3VLConfig(
        text_config={**small, **heads, "num_hidden_layers": 1, "vocab_size": len(tokenizer)},
        vision_config={**small, "depth": 1, "num_heads": 1, "out_hidden_size": 16, "deepstack_visual_indexes": [0]},
        **dict(zip(names, tokenizer.convert_tokens_to_ids(MARKS[2:]), strict=True)),
    )
    torch.manual_seed(0)
    transformers.Qwen3VLForConditionalGeneration(config).save_pretrained(folder)
    return VisionLanguageModel(Captioner(model=str(folder), frames=2, scored_frames=1, max_tokens=3)), tokenizer


def test_qwen_is_asked_in_its_own_format_and_its_rating_words_make_the_score(tmp_path):
    model, tokenizer = tiny_qwen(tmp_path, " " + " ".join(RATINGS))
    asked, picture = [], PICTURE.replace("<|image_pad|>", "<|image_pad|>" * (480 // 32) * (960 // 32))
    model._model.register_forward_pre_hook(lambda _, __, given: asked.append(given["input_ids"][0]), with_kwargs=True)

    model.caption(CLIP)
    assert tokenizer.decode(asked[0]) == (
        f"<|im_start|>user\n{picture * 2}{CAPTION_PROMPT}<|im_end|>\n<|im_start|>assistant\n"
    )
    assert model.quality(CLIP) != model.quality(0 * CLIP)
    assert tokenizer.decode(asked[-1]).endswith("image?<|im_end|>\n<|im_start|>assistant\nThe quality of the image is")

    for word, value in RATINGS.items():
        favour = 50 * torch.eye(len(tokenizer))[tokenizer.encode(f" {word}")]
        with model._model.lm_head.register_forward_hook(lambda _, __, logits, favour=favour: logits + favour):
            assert model.quality(CLIP[:, :32, :64]) == pytest.approx(value)


def test_a_model_whose_ratings_begin_alike_is_refused(tmp_path):
    model, _ = tiny_qwen(tmp_path, "none")

    with pytest.raises(InputError, match="begin with the same token"):
        model.quality(CLIP)
