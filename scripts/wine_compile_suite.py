"""What is special about compiling on Windows, and a sample of compile_suite.py. scripts/wine-compile-suite runs it."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import onnx
import psutil

import case_runner
from case_runner import Failure
from compile_cases import files
from compile_cases.bench import Array, Bench

DOUBLE = Path(__file__).parent.parent / "testdata/cases/double4.mlir"
CASES = {check.__name__: check for check in (files.external_data, files.damaged_files, files.unusual_layout)}


def case(function: Callable[[Bench], None]) -> Callable[[Bench], None]:
    CASES[function.__name__] = function
    return function


def require(holds: object, fault: str) -> None:
    if not holds:
        raise Failure(fault)


def profile() -> Path:
    return Path(os.environ["WINEPREFIX"], "drive_c", "users", os.environ["USER"])


def large_model(bench: Bench) -> Array:
    """Saves a model whose weights go into a file of their own, and returns an input."""
    bench.model("float[n, 600] x", "product = MatMul(x, weights) y = Relu(product)", weights=bench.floats(600, 600) / 25)
    return bench.floats(3, 600)


def tools() -> list[str]:
    """Returns the Pythons and compilers that run in this Wine prefix."""
    return [
        process.info["name"]
        for process in psutil.process_iter(["name", "environ"])
        if process.info["name"].startswith(("python.exe", "iree-"))
        and (process.info["environ"] or {}).get("WINEPREFIX") == os.environ["WINEPREFIX"]
    ]


def wait_until(holds: Callable[[], object], what: str, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        require(time.monotonic() < deadline, f"still waiting for {what}, with {tools()}")
        time.sleep(0.05)


@case
def windows_paths(bench: Bench) -> None:
    x = large_model(bench)
    folder = bench.folder / "my models é 日本 & (1)"
    folder.mkdir()
    onnx.save(onnx.load(bench.source), folder / "модель.ONNX", save_as_external_data=True, location="poids é.bin")
    name = "Z:" + str(folder).replace("/", "\\")
    output = bench.command("compile", name + "\\модель.ONNX", "-o", name + "\\résultat.vmfb")
    require("résultat.irpa" in output and "recipe offered" in output, output)
    bench.matches(x, module=name + "\\résultat.vmfb")
    output = bench.command("run", name[2:] + "\\модель.ONNX", *bench.inputs([x]))
    require("importing" not in output, f"a path without its drive missed the cache: {output}")
    (folder / "poids é.bin").unlink()
    bench.command("compile", name + "\\модель.ONNX", fails_with=["日本.*poids é.bin, which is missing"])


@case
def unsupported_operator(bench: Bench) -> None:
    model = bench.model("float[1, 1, 4, 4] x, float[1, 5] boxes", "y = MaxRoiPool<pooled_shape = [2, 2]>(x, boxes)")
    model.graph.node[0].name = "pool é 日本"
    bench.save(model)
    bench.compile("--recipe=plain", fails_with=['the operator MaxRoiPool .* at the node "pool é 日本"'])


@case
def refused_flags(bench: Bench) -> None:
    (bench.folder / "m.mlir").write_text("func.func @main() { return }")
    bench.command("compile", "m.mlir", "--iree-opt-level=O9", fails_with=["INVALID_ARGUMENT.* the compiler says: for the"])
    bench.command("compile", "m.mlir", "--iree-frob", fails_with=["has the flag --iree-frob"])


@case
def other_targets(bench: Bench) -> None:
    """Vulkan's flag has quotes and spaces."""
    (bench.folder / "m.mlir").write_bytes(DOUBLE.read_bytes().replace(b"\n", b"\r\n"))
    formats = {"vulkan": "vulkan-spirv", "sm_80": "cuda-nvptx", "arm64": "embedded-elf-arm_64"}
    for target, kind in formats.items():
        output = bench.command("compile", "m.mlir", f"--device={target}")
        require("falling back" not in output, output)
        require(kind.encode() in (bench.folder / "m.vmfb").read_bytes(), f"the module for {target} has no {kind}")
    for target in ("vmvx", "x86-64"):
        bench.command("compile", "m.mlir", f"--device={target}")
        output = bench.command("run", "m.vmfb", "--input=1,2,3,4")
        require("4xf32=2 4 6 8" in output, output)


@case
def compiler_on_path(bench: Bench) -> None:
    """For AMD, the installed one is started by its short name, which Wine makes long again. This one has a plain path."""
    (programs,) = profile().glob("AppData/Local/ireerun/compiler-*/Lib/site-packages/iree/compiler/_mlir_libs")
    (bench.folder / "plain").symlink_to(programs)
    bench.environment = {**os.environ, "WINEPATH": f"Z:{bench.folder}/plain"}
    output = bench.command("compile", f"Z:{DOUBLE}", "--device=gfx942", "--verbose")
    require("plain\\iree-compile.exe" in output and b"hsaco" in (bench.folder / "double4.vmfb").read_bytes(), output)


@case
def no_cache(bench: Bench) -> None:
    x = large_model(bench)
    expected = bench.expected(x)
    for _ in range(2):
        bench.command("model.onnx", "--no_cache", *bench.inputs([x]), *bench.outputs(expected))
        bench.compare(expected, "with no cache", 1e-4)
    left = list(profile().glob("**/Temp/ireerun-compile-*"))
    require(len(left) <= 1, f"more than the last run's folder is left: {left}")


@case
def tuning(bench: Bench) -> None:
    (bench.folder / "m.mlir").write_bytes(DOUBLE.read_bytes())
    output = bench.command("compile", "m.mlir", "--tune", "--device=vmvx")
    require("kept" in output and "same results" in output, output)


@case
def stopped_command(bench: Bench) -> None:
    """Wine turns SIGINT into Ctrl-C. The model takes the compiler far longer than its tools are given to end."""
    layers = 3000
    body = "".join(f"%{n + 1} = linalg.matmul ins(%{n}, %x : !t, !t) outs(%{n} : !t) -> !t\n" for n in range(layers))
    text = f"!t = tensor<?x?xf32>\nfunc.func @main(%0: !t, %x: !t) -> !t {{\n{body}return %{layers} : !t\n}}"
    (bench.folder / "m.mlir").write_text(text)
    for stop in (signal.SIGINT, signal.SIGKILL):
        line = [str(bench.ireerun), "compile", "m.mlir"]
        with subprocess.Popen(line, cwd=bench.folder, env=bench.environment, stderr=subprocess.PIPE, text=True) as command:
            try:
                assert command.stderr is not None
                require("compiling" in command.stderr.readline(), "the compilation did not begin")
                wait_until(lambda: sum(name.startswith("iree-") for name in tools()) == 2, "the launcher's compiler", 60)
                command.send_signal(stop)
                wait_until(lambda: not tools(), f"the tools to end after {stop.name}", 5)
                said = command.stderr.read()
                require(stop == signal.SIGKILL or "CANCELLED" in said, said)
            finally:
                command.kill()


if __name__ == "__main__":
    case_runner.main(__doc__, Bench, CASES)
