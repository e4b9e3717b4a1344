"""Builds a module with the stock importer and compiler, and no flags but the target's."""

import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
from iree.compiler.tools.binaries import find_tool

from benchmarking.onnx_models.commands import COMMAND_SECONDS, Module
from check_cases import cap_memory
from models import TARGET_FLAGS
from regenerate_modules import CURRENT_RELEASE

LEAST_OPSET = 17  # The importer lacks operators of older opsets.


def build_once(model: Path) -> Module:
    """Keeps the module beside the model. It is for this machine's CPU."""
    proto = onnx.load(model, load_external_data=False)
    module = Module(model.with_name(f"stock-{CURRENT_RELEASE}.vmfb"), proto.graph.name)
    if module.path.exists():
        return module
    opset = next(entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx"))
    upgrade = [f"--opset-version={LEAST_OPSET}"] if opset < LEAST_OPSET else []
    importer = [sys.executable, "-m", "iree.compiler.tools.import_onnx", str(model), "-o", "module.mlir", *upgrade]
    compiler = [find_tool("iree-compile"), "module.mlir", "-o", "module.vmfb", *TARGET_FLAGS]
    with tempfile.TemporaryDirectory(dir=model.parent) as scratch:
        for command in (importer, compiler):
            subprocess.run(command, cwd=scratch, capture_output=True, timeout=COMMAND_SECONDS, preexec_fn=cap_memory, check=True)
        Path(scratch, "module.vmfb").replace(module.path)
    return module
