"""Remake the test files in this folder, each with its format's own writer.

Needs: pip install iree-base-runtime safetensors gguf numpy
"""

import subprocess
import sys
from pathlib import Path

import gguf  # type: ignore[import-not-found, unused-ignore]
import numpy as np
from safetensors.numpy import save_file

HERE = Path(__file__).parent


def write_irpa() -> None:
    entries = ["--data=a=3xi8=7", "--data=b.weight=2x4xi8=2", "--splat=ones=1000xf32=1", "--splat=wide=3xi64=5"]
    tool = Path(sys.executable).with_name("iree-create-parameters")
    subprocess.run([str(tool), "--quiet", *entries, f"--output={HERE / 'small.irpa'}"], check=True)


def write_safetensors() -> None:
    tensors = {"a": np.full(3, 7, np.int8), "b.weight": np.full((2, 4), 2, np.int8), 'é"mpty': np.zeros(0, np.int8)}
    save_file(tensors, HERE / "small.safetensors", metadata={"format": "np"})


def write_gguf() -> None:
    """Write one block of every type, filled with the type's number, under a key that gives its size in bytes."""
    # The package's size for Q8_1 is that of a struct which ggml has since made smaller.
    gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType.Q8_1] = (32, 36)
    writer = gguf.GGUFWriter(HERE / "small.gguf", "test")
    writer.add_custom_alignment(64)
    writer.add_array("words", ["one", "two"])
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_float64("number", 0.5)
    for kind, (_, size) in gguf.GGML_QUANT_SIZES.items():
        writer.add_tensor(f"{kind.value}:{size}", np.full(size, kind.value, np.uint8), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    write_irpa()
    write_safetensors()
    write_gguf()
