"""Packs what scripts/gpu-check needs into build/gpu-check.tar.gz, for a machine with a GPU and no network.

It holds ireerun, stock IREE's runner and benchmark, and mlp and minilm compiled for CUDA and for Vulkan, with onnxruntime's
results. Packing needs no GPU:

    scripts/with-stock python scripts/gpu_pack.py
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import iree._runtime_libs  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy as np
import onnx
from onnx import numpy_helper

import vulkan_models
from regenerate_modules import CURRENT_RELEASE, ROOT

PACK = ROOT / "build" / "gpu-check.tar.gz"
LIMIT_BYTES = 64 << 20
MODELS = ("mlp", "minilm")
STOCK_TOOLS = ("iree-run-module", "iree-benchmark-module")
COMPILER_MEMORY = 8 << 30


def limit_memory() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    limit = COMPILER_MEMORY if hard == resource.RLIM_INFINITY else min(hard, COMPILER_MEMORY)
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def run_iree(tool: str, *arguments: str | Path) -> None:
    subprocess.run([Path(sys.executable).with_name(tool), *arguments], check=True, timeout=600, preexec_fn=limit_memory)


def blank_unused_words(model: onnx.ModelProto, folder: Path) -> None:
    """Zeroes the embeddings that the input never looks up, half of minilm, so that they compress to nothing.

    The module keeps its size, does the same work, and must give the unchanged model's result.
    """
    for weight in model.graph.initializer:
        if weight.name.endswith("word_embeddings.weight"):
            table, used = numpy_helper.to_array(weight), np.load(folder / "input_0.npy")
            sparse = np.zeros_like(table)
            sparse[used] = table[used]
            weight.CopyFrom(numpy_helper.from_array(sparse, weight.name))


def add_model(source: Path, target: Path, scratch: Path) -> None:
    target.mkdir()
    for path in source.glob("*.npy"):
        shutil.copy(path, target)
    flags = (source / "flags").read_text().replace("--module=module.vmfb", "--parameters=model=weights.irpa")
    (target / "flags").write_text(flags)
    model = onnx.load(source / "model.onnx")
    blank_unused_words(model, source)
    onnx.save(model, scratch / "model.onnx")
    shared_weights = ["--externalize-params", "--params-scope=model", f"--save-params-to={target / 'weights.irpa'}"]
    run_iree("iree-import-onnx", scratch / "model.onnx", "-o", scratch / "module.mlir", *shared_weights)
    # The default PTX is for sm_60, which the GPU's own driver compiles for any later chip.
    run_iree("iree-compile", scratch / "module.mlir", "--iree-hal-target-device=cuda", "-o", target / "cuda.vmfb")
    vulkan_models.compile_model(str(target.parent / "ireerun"), scratch / "module.mlir", target / "vulkan.vmfb")


def add_programs(target: Path) -> None:
    build = ["go", "build", "-trimpath", "-ldflags=-s -w", "-o", str(target), "./cmd/ireerun"]
    subprocess.run(build, cwd=ROOT, env={**os.environ, "CGO_ENABLED": "0"}, check=True)
    for tool in STOCK_TOOLS:
        shutil.copy(Path(iree._runtime_libs.__path__[0]) / tool, target)


def tree_bytes() -> int:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout.split("\0")
    return sum((ROOT / name).stat().st_size for name in names if (ROOT / name).is_file())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ireerun" / f"models-{CURRENT_RELEASE}"
    parser.add_argument("--models", type=Path, default=cache, help="where the models are, or are to be built")
    models = parser.parse_args().models
    subprocess.run([sys.executable, ROOT / "scripts" / "models.py", models, *MODELS], check=True)
    with tempfile.TemporaryDirectory() as content, tempfile.TemporaryDirectory() as scratch:
        add_programs(Path(content))
        for name in MODELS:
            add_model(models / name, Path(content) / name, Path(scratch))
        PACK.parent.mkdir(exist_ok=True)
        with tarfile.open(PACK, "w:gz", compresslevel=6) as archive:
            archive.add(content, arcname=".")
    size = PACK.stat().st_size
    total = size + tree_bytes()
    print(f"{os.path.relpath(PACK)}: {size / 2**20:.1f} MiB, and {total / 2**20:.1f} MiB with the tree")
    if total > LIMIT_BYTES:
        print(f"that is more than {LIMIT_BYTES >> 20} MiB", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.SubprocessError as error:
        sys.exit(f"gpu_pack: {error}")
