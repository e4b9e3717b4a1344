"""Exports distilgpt2 as a program that reads one token a call, and keeps its KV cache in buffers.

    python export.py FOLDER

It writes distilgpt2.pt2, and the tokenizer's vocab.json and merges.txt.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from transformers import GPT2LMHeadModel

MODEL = "distilbert/distilgpt2"


class CachedAttention(torch.nn.Module):
    """One layer's attention for one token. forward changes the two buffers, so they become the module's state."""

    def __init__(self, attention: Any, context: int) -> None:
        super().__init__()
        self.attention = attention
        shape = (attention.num_heads, context, attention.head_dim)
        self.register_buffer("keys", torch.zeros(shape))
        self.register_buffer("values", torch.zeros(shape))

    def forward(self, hidden: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
        heads, context, width = self.keys.shape
        query, key, value = self.attention.c_attn(hidden).view(3, heads, 1, width)
        self.keys.index_copy_(1, position, key)
        self.values.index_copy_(1, position, value)
        # Later positions are masked, so what an earlier text left there does no harm.
        visible = (torch.arange(context) <= position).unsqueeze(0)
        mixed = torch.nn.functional.scaled_dot_product_attention(query, self.keys, self.values, visible)
        return self.attention.c_proj(mixed.reshape(1, heads * width))


class NextToken(torch.nn.Module):
    def __init__(self, model: Any, context: int) -> None:
        super().__init__()
        self.gpt = model.transformer
        self.attentions = torch.nn.ModuleList(CachedAttention(block.attn, context) for block in self.gpt.h)

    def forward(self, token: torch.Tensor, position: torch.Tensor) -> dict[str, torch.Tensor]:
        hidden = self.gpt.wte(token) + self.gpt.wpe(position)
        for block, attention in zip(self.gpt.h, self.attentions, strict=True):
            hidden = hidden + attention(block.ln_1(hidden), position)
            hidden = hidden + block.mlp(block.ln_2(hidden))
        return {"logits": torch.nn.functional.linear(self.gpt.ln_f(hidden), self.gpt.wte.weight)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--context", type=int, default=256, help="how many tokens the cache holds, up to 1024")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)

    model = NextToken(GPT2LMHeadModel.from_pretrained(MODEL), args.context).eval()
    program = torch.export.export(model, (torch.tensor([0]), torch.tensor([0])))
    torch.export.save(program, args.folder / "distilgpt2.pt2")
    for name in ("vocab.json", "merges.txt"):
        shutil.copyfile(hf_hub_download(MODEL, name), args.folder / name)


if __name__ == "__main__":
    main()
