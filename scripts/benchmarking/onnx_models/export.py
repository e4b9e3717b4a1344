"""Exports a model with torch.onnx.export's defaults. It runs in the environment of export-requirements.txt.

    python export.py classifier OUT.onnx REPOSITORY
    python export.py decoding-step OUT.onnx REPOSITORY
    python export.py unet OUT.onnx
"""

import argparse
from pathlib import Path
from typing import Any

import timm  # type: ignore[import-not-found, unused-ignore]
import torch
import transformers
from torch import nn

UNET_IMAGE = (1, 3, 256, 256)
UNET_FEATURES = [32, 64, 128, 256]
UNET_CLASSES = 2


def double_convolution(inputs: int, outputs: int) -> Any:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
        nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


class UNetLevel(nn.Module):  # type: ignore[misc, unused-ignore]
    """One level of a U-Net, with all that lies below it."""

    def __init__(self, inputs: int, features: list[int]) -> None:
        super().__init__()
        width, *lower = features
        self.encode = double_convolution(inputs, width)
        self.down = nn.MaxPool2d(2)
        self.below = UNetLevel(width, lower) if lower else double_convolution(width, 2 * width)
        self.up = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
        self.decode = double_convolution(2 * width, width)

    def forward(self, image: Any) -> Any:
        skip = self.encode(image)
        below = self.below(self.down(skip))
        return self.decode(torch.cat([self.up(below), skip], dim=1))


class DecodingStep(nn.Module):  # type: ignore[misc, unused-ignore]
    """Takes each layer's past keys and values in turn. Returns the logits, then those with the new token's added."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any, position_ids: Any, past: list[Any]) -> tuple[Any, ...]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        output = self.model(input_ids, attention_mask=attention_mask, position_ids=position_ids, past_key_values=cache)
        present = [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]
        return output.logits, *present


def fit_batch_norms(model: Any, image: Any) -> None:
    """Gives each a random scale and offset, and the statistics that it sees for this image. Outputs are then of order 1."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.normal_(layer.bias, std=0.2)
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(image)


def export_unet(out: Path) -> None:
    torch.manual_seed(0)
    head = nn.Conv2d(UNET_FEATURES[0], UNET_CLASSES, 1)
    nn.init.kaiming_normal_(head.weight)
    model = nn.Sequential(UNetLevel(UNET_IMAGE[1], UNET_FEATURES), head)
    image = torch.randn(UNET_IMAGE)
    fit_batch_norms(model, image)
    torch.onnx.export(model.eval(), (image,), out, input_names=["image"], output_names=["logits"])


def export_classifier(repository: str, out: Path) -> None:
    if repository.startswith("timm/"):
        model = timm.create_model(f"hf_hub:{repository}", pretrained=True)
    else:
        model = transformers.AutoModelForImageClassification.from_pretrained(repository)
    image = torch.zeros(1, 3, 224, 224)
    torch.onnx.export(model.eval(), (image,), out, input_names=["image"], output_names=["logits"])


def export_decoding_step(repository: str, out: Path) -> None:
    """The batch and the length of the past are open."""
    model = transformers.AutoModelForCausalLM.from_pretrained(repository)
    config = model.config
    heads = config.num_attention_heads
    names = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
    batch, length = 2, 5  # An example size of 1 would be fixed.
    input_ids = torch.zeros(batch, 1, dtype=torch.int64)
    attention_mask = torch.ones(batch, length + 1, dtype=torch.int64)
    position_ids = torch.full((batch, 1), length)
    past = [torch.zeros(batch, heads, length, config.hidden_size // heads) for _ in names]
    torch.onnx.export(
        DecodingStep(model).eval(),
        (input_ids, attention_mask, position_ids, past),
        out,
        input_names=["input_ids", "attention_mask", "position_ids", *(f"past_key_values.{name}" for name in names)],
        output_names=["logits", *(f"present.{name}" for name in names)],
        dynamic_shapes={
            "input_ids": {0: "batch"},
            "attention_mask": {0: "batch", 1: "total_length"},
            "position_ids": {0: "batch"},
            "past": [{0: "batch", 2: "past_length"} for _ in names],
        },
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["classifier", "decoding-step", "unet"])
    parser.add_argument("out", type=Path)
    parser.add_argument("repository", nargs="?")
    args = parser.parse_args()
    if args.kind == "unet":
        export_unet(args.out)
    elif not args.repository:
        parser.error(f"a {args.kind} needs a repository")
    elif args.kind == "classifier":
        export_classifier(args.repository, args.out)
    else:
        export_decoding_step(args.repository, args.out)


if __name__ == "__main__":
    main()
