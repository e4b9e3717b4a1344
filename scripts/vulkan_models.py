"""Makes cases for a Vulkan device out of those that models.py builds, with `ireerun compile`.

    scripts/with-stock python scripts/vulkan_models.py MODELS OUT NAME...

The compiler's own default for Vulkan fails on minilm. Stock IREE runs these modules too.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import runtimes
from regenerate_modules import ROOT


def compile_model(ireerun: str, model: Path, module: Path) -> None:
    command = [ireerun, "compile", str(model), "--device=vulkan", "-o", str(module)]
    subprocess.run(command, env=runtimes.environment(), stdout=sys.stderr, check=True)


def build(ireerun: str, name: str, models: Path, out: Path) -> Path:
    subprocess.run([sys.executable, ROOT / "scripts" / "models.py", models, name], stdout=sys.stderr, check=True)
    source = models / name
    case = out / name
    case.mkdir(parents=True, exist_ok=True)
    for path in source.glob("*.npy"):
        shutil.copy(path, case)
    compile_model(ireerun, source / "model.onnx", case / "module.vmfb")
    flags = (source / "flags").read_text()
    if (case / "module.irpa").exists():  # Stock IREE does not look for it.
        flags += "--parameters=model=module.irpa\n"
    (case / "flags").write_text(flags)
    return case


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", type=Path, help="where models.py builds and keeps its cases")
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="+", metavar="NAME", choices=["mlp", "minilm", "resnet18"])
    parser.add_argument("--ireerun", type=Path, metavar="BINARY", help="the command to compile with (default: build it)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        ireerun = runtimes.ours(args.ireerun, Path(scratch)).run[0]
        for name in args.names:
            build(ireerun, name, args.models, args.out)


if __name__ == "__main__":
    main()
