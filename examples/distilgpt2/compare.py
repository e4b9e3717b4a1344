"""Checks that the Go program writes what transformers does, and that it refuses a text longer than its cache.

    python export.py FOLDER && go build -o FOLDER/generate . && python compare.py FOLDER
"""

import argparse
import subprocess
import sys
from pathlib import Path

from transformers import AutoTokenizer, GPT2LMHeadModel

MODEL = "distilbert/distilgpt2"
NEW_TOKENS = 30
PROMPTS = [
    "The meaning of life is",
    "I'll say it's 1234.5  times\n\n\tbetter, won't I?",
    "Le cœur a ses raisons, déjà — naïve",
    "東京は日本の首都です。🙂",
    "Привет, мир\u00a0!",
    "One story ends.<|endoftext|>Once upon a time",
    "A",
]


def generate(folder: Path, prompt: str, tokens: int) -> subprocess.CompletedProcess[str]:
    command = [str(folder / "generate"), "-model", str(folder), "-tokens", str(tokens), prompt]
    return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", timeout=900)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = GPT2LMHeadModel.from_pretrained(MODEL)

    failures = 0
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=NEW_TOKENS, do_sample=False, pad_token_id=tokenizer.eos_token_id)[0]
        added = tokens[inputs["input_ids"].shape[1] :]
        expected = prompt + tokenizer.decode(added, skip_special_tokens=True, clean_up_tokenization_spaces=False) + "\n"
        result = generate(folder, prompt, NEW_TOKENS)
        if result.returncode != 0 or result.stdout != expected:
            failures += 1
            print(f"FAIL wanted {expected!r}, got {result.stdout!r}: {result.stderr}")
        else:
            print(f"ok   {expected!r}: {result.stderr.strip()}")

    result = generate(folder, " word" * 1025, 1)
    refused = result.returncode == 1 and "INVALID_ARGUMENT" in result.stderr and "position" in result.stderr
    print("ok  " if refused else "FAIL", result.stderr.strip())
    sys.exit(0 if refused and not failures else 1)


if __name__ == "__main__":
    main()
