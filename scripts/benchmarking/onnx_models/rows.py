"""The shapes at which each model is checked and timed, and its inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]
Tensors = dict[str, NDArray[Any]]

IMAGE = (1, 3, 224, 224)
START_TOKEN = 101
END_TOKEN = 102
WORD_TOKENS = (2000, 30000)
GPT2_LAYERS = 6
GPT2_HEADS = 12
GPT2_HEAD_SIZE = 64
CACHE_DEVIATION = 0.5


def sentences(shape: Shape) -> Tensors:
    """Each sentence is shorter than the one before, so that the mask matters."""
    batch, length = shape
    ids = np.random.default_rng(0).integers(*WORD_TOKENS, size=shape, dtype=np.int64)
    lengths = np.linspace(length, (length + 1) // 2, batch, dtype=np.int64)
    ids[np.arange(batch), lengths - 1] = END_TOKEN
    ids[:, 0] = START_TOKEN
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def images(shape: Shape) -> Tensors:
    return {"image": np.random.default_rng(0).standard_normal(shape, np.float32)}


def spectrograms(shape: Shape) -> Tensors:
    return {"input_features": np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)}


def decoding_steps(shape: Shape) -> Tensors:
    """The shape is the batch and the length of the past. Each sequence has more padding on its left than the one before."""
    batch, past = shape
    random = np.random.default_rng(0)
    padding = np.linspace(0, past // 2, batch, dtype=np.int64)[:, None]
    inputs: Tensors = {
        "input_ids": random.integers(*WORD_TOKENS, size=(batch, 1), dtype=np.int64),
        "attention_mask": (np.arange(past + 1) >= padding).astype(np.int64),
        "position_ids": past - padding,
    }
    for layer in range(GPT2_LAYERS):
        for part in ("key", "value"):
            cache = random.standard_normal((batch, GPT2_HEADS, past, GPT2_HEAD_SIZE), np.float32)
            inputs[f"past_key_values.{layer}.{part}"] = CACHE_DEVIATION * cache
    return inputs


@dataclass(frozen=True)
class Row:
    model: str
    shape: Shape
    make_inputs: Callable[[Shape], Tensors]
    timed: bool = True
    quantized: bool = False
    new_tokens: int = 0  # How many one call generates.

    @property
    def name(self) -> str:
        return f"{self.model}/{'x'.join(map(str, self.shape))}"


ROWS = [
    *(Row("minilm", shape, sentences) for shape in [(1, 16), (1, 128), (8, 64)]),
    *(Row("minilm", shape, sentences, timed=False) for shape in [(1, 1), (3, 37), (2, 512)]),
    Row("minilm-int8", (1, 128), sentences, quantized=True),
    *(Row("minilm-int8", shape, sentences, timed=False, quantized=True) for shape in [(1, 16), (3, 37), (8, 64), (2, 512)]),
    Row("resnet18", IMAGE, images),
    Row("resnet50", IMAGE, images),
    Row("mobilenetv2", IMAGE, images),
    Row("unet", (1, 3, 256, 256), images),
    Row("vit-base", IMAGE, images),
    Row("whisper-tiny-encoder", (1, 80, 3000), spectrograms),
    Row("whisper-tiny-encoder", (2, 80, 3000), spectrograms, timed=False),
    Row("distilgpt2", (1, 127), decoding_steps, new_tokens=1),
    *(Row("distilgpt2", shape, decoding_steps, timed=False) for shape in [(1, 1), (1, 32), (2, 77), (1, 1023)]),
]
