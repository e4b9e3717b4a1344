"""Exports an image classifier with torch.onnx.export's defaults. It runs in the environment of export-requirements.txt.

    python export.py REPOSITORY OUT.onnx
"""

import argparse
from pathlib import Path
from typing import Any

import timm  # type: ignore[import-not-found, unused-ignore]
import torch
import transformers


def load(repository: str) -> Any:
    if repository.startswith("timm/"):
        return timm.create_model(f"hf_hub:{repository}", pretrained=True)
    return transformers.AutoModelForImageClassification.from_pretrained(repository)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    model = load(args.repository).eval()
    image = torch.zeros(1, 3, 224, 224)
    torch.onnx.export(model, (image,), args.out, input_names=["image"], output_names=["logits"])


if __name__ == "__main__":
    main()
