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


@dataclass(frozen=True)
class Row:
    model: str
    shape: Shape
    make_inputs: Callable[[Shape], Tensors]
    timed: bool = True
    quantized: bool = False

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
    Row("vit-base", IMAGE, images),
    Row("whisper-tiny-encoder", (1, 80, 3000), spectrograms),
    Row("whisper-tiny-encoder", (2, 80, 3000), spectrograms, timed=False),
]
