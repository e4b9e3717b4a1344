"""Builds the small programs of the benchmark as cases, with expected results from NumPy."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from iree.runtime import save_archive_file
from numpy.typing import NDArray

from regenerate_modules import CURRENT_RELEASE, BuildError, Job, build

LOOP_STEPS = 1_000_000
DEVICE_LOOP_STEPS = 400
BACKEND = "--iree-hal-local-target-device-backends"
LOCAL = "--iree-hal-target-device=local"
VULKAN = ["--iree-hal-target-device=vulkan"]
NATIVE = [LOCAL, f"{BACKEND}=llvm-cpu", "--iree-llvmcpu-target-cpu=host"]
VMVX = [LOCAL, f"{BACKEND}=vmvx"]
UKERNELS = [*VMVX, "--iree-vmvx-enable-microkernels", "--iree-opt-data-tiling"]
ELEMENT_TYPES = {"float32": "f32", "int8": "i8", "int32": "i32"}


def source(name: str) -> str:
    return Path(__file__).with_name(f"{name}.mlir").read_text()


def compile_into(folder: Path, text: str, flags: list[str]) -> None:
    (folder / "module.mlir").write_text(text)
    build(Job(folder / "module.mlir", folder / "module.vmfb", CURRENT_RELEASE, flags))


def write_flags(folder: Path, inputs: list[NDArray[Any] | int], output: NDArray[Any] | int, *more: str) -> None:
    """Tensors are raw files, since stock IREE takes the integers of a .npy file for a type of their own."""

    def spell(value: NDArray[Any] | int, name: str) -> str:
        if isinstance(value, int):
            return str(value)
        value.tofile(folder / name)
        return f"{'x'.join(map(str, value.shape))}x{ELEMENT_TYPES[value.dtype.name]}=@{name}"

    flags = ["--module=module.vmfb", "--function=main", *more]
    flags += [f"--input={spell(value, f'input_{i}.bin')}" for i, value in enumerate(inputs)]
    flags += [f"--expected_output={spell(output, 'output.bin')}"]
    (folder / "flags").write_text("\n".join(flags) + "\n")


def compile_chain(folder: Path, tensor: str, addends: list[str], loads: str = "", module: str = "") -> None:
    """Each dispatch adds one addend to the result of the one before. They are formed by hand, so that none is fused."""
    steps = "".join(
        f"  %x{i + 1} = flow.dispatch.region -> ({tensor}) {{\n"
        f"    %sum = arith.addf %x{i}, {addend} : {tensor}\n"
        f"    flow.return %sum : {tensor}\n"
        "  }\n"
        for i, addend in enumerate(addends)
    )
    text = f"{module}func.func @main(%x0: {tensor}) -> {tensor} {{\n{loads}{steps}  return %x{len(addends)} : {tensor}\n}}\n"
    statistics = folder / "statistics.json"
    dump = "--iree-scheduling-dump-statistics"
    compile_into(folder, text, [*NATIVE, f"{dump}-format=json", f"{dump}-file={statistics}"])
    left = json.loads(statistics.read_text())["stream-aggregate"]["execution"]["dispatch-count"]
    if left != len(addends):
        raise BuildError(f"the compiler left {left} dispatches in the chain, not {len(addends)}")


def chain(length: int, elements: int = 4) -> Callable[[Path], None]:
    def make(folder: Path) -> None:
        compile_chain(folder, f"tensor<{elements}xf32>", ["%x0"] * length)
        x = (np.arange(elements) % 1000 + 1).astype(np.float32)
        write_flags(folder, [x], x * (length + 1))

    return make


def parameters(count: int) -> Callable[[Path], None]:
    """The sum of that many weights of 4 KiB, which are in a file of their own."""

    def make(folder: Path) -> None:
        tensor = "tensor<1024xf32>"
        weights = {f"p{i}": np.full(1024, i, np.float32) for i in range(count)}
        save_archive_file(weights, folder / "weights.irpa")
        module = "".join(f'util.global private @{p} = #flow.parameter.named<"model"::"{p}"> : {tensor}\n' for p in weights)
        loads = "".join(f"  %{p} = util.global.load @{p} : {tensor}\n" for p in weights)
        compile_chain(folder, tensor, [f"%{p}" for p in weights], loads, module)
        x = np.arange(1024, dtype=np.float32)
        write_flags(folder, [x], x + sum(range(count)), "--parameters=model=weights.irpa")

    return make


def host_loop(folder: Path) -> None:
    compile_into(folder, source("host_loop"), NATIVE)
    result = 1
    for i in range(LOOP_STEPS):
        result = (result * 31 ^ i) & 0xFFFFFFFF
    write_flags(folder, [LOOP_STEPS], int(np.uint32(result).view(np.int32)))


def device_loop(target: list[str], steps: int) -> Callable[[Path], None]:
    def make(folder: Path) -> None:
        compile_into(folder, source("device_loop"), target)
        largest = 0.8 / steps  # So that the result stays near the input.
        x = np.random.default_rng(0).uniform(-largest, largest, 1 << 18).astype(np.float32)
        result = x
        for _ in range(steps):
            result = result * x + result
        write_flags(folder, [x, steps], result, "--expected_f32_threshold=1e-6")

    return make


def matmul(element: str, target: list[str]) -> Callable[[Path], None]:
    """Whole numbers keep the float sums exact in any order."""

    def make(folder: Path) -> None:
        compile_into(folder, source(f"matmul_{element}"), target)
        lhs, rhs = np.random.default_rng(0).integers(-128, 128, (2, 256, 256))
        operand, result = ("float32", "float32") if element == "f32" else ("int8", "int32")
        write_flags(folder, [lhs.astype(operand), rhs.astype(operand)], (lhs @ rhs).astype(result))

    return make


def add_exp(target: list[str]) -> Callable[[Path], None]:
    def make(folder: Path) -> None:
        compile_into(folder, source("add_exp"), target)
        lhs, rhs = np.random.default_rng(0).uniform(-1, 1, (2, 512, 512)).astype(np.float32)
        write_flags(folder, [lhs, rhs], np.exp(lhs + rhs))

    return make


WORKLOADS: dict[str, Callable[[Path], None]] = {
    "chain": chain(1000),
    "chain-100": chain(100),
    "bytes-4": chain(1, 1 << 20),
    "bytes-40": chain(1, 10 << 20),
    "parameters-100": parameters(100),
    "parameters-1000": parameters(1000),
    "host-loop": host_loop,
    "device-loop": device_loop(NATIVE, DEVICE_LOOP_STEPS),
    "vulkan-loop-200": device_loop(VULKAN, 200),
    "vulkan-loop-20": device_loop(VULKAN, 20),
    "vmvx-matmul-f32-ukernels": matmul("f32", UKERNELS),
    "vmvx-matmul-i8-ukernels": matmul("i8", UKERNELS),
    "vmvx-matmul-f32": matmul("f32", VMVX),
    "vmvx-matmul-i8": matmul("i8", VMVX),
    "vmvx-add-exp": add_exp(VMVX),
    "vmvx-add-exp-ukernels": add_exp(UKERNELS),
}


def build_once(name: str, cache: Path) -> Path:
    """Returns a workload's folder. Its name follows the sources, so that a change to them is never missed."""
    sources = [Path(__file__), *sorted(Path(__file__).parent.glob("*.mlir"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    folder = cache / f"workloads-{CURRENT_RELEASE}-{digest[:8]}" / name
    if not (folder / "flags").exists():  # It is written last.
        folder.mkdir(parents=True, exist_ok=True)
        WORKLOADS[name](folder)
    return folder
