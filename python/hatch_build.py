"""Builds the ireerun command into the wheel, for the system that GOOS and GOARCH name, or else for this one."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.config import BuilderConfig
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
TOOLCHAIN = ROOT / "compile" / "internal" / "toolchain"
# scripts/release leaves the licences of what the command holds here.
LICENSES = HERE / "build" / "licenses"

PLATFORM_TAGS = {
    "linux/amd64": "manylinux_2_17_x86_64",
    "linux/arm64": "manylinux_2_17_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
    "windows/amd64": "win_amd64",
}


def output_of(*command: str) -> str:
    variables = os.environ | {"CGO_ENABLED": "0"}
    return subprocess.run(command, cwd=ROOT, env=variables, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def has_history() -> bool:
    """Is false in a source archive, and in a clone that git does not trust."""
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        return False
    return subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True).returncode == 0


def version() -> str:
    """Returns the commit's tag if that is like v1.2.3, or else a version that rises with the time of the commit."""
    if not has_history():
        return "0.0.dev0"
    for tag in output_of("git", "tag", "--points-at", "HEAD").split():
        if re.fullmatch(r"v\d+(\.\d+)*", tag):
            return tag.removeprefix("v")
    return output_of("git", "log", "-1", "--no-show-signature", "--format=0.0.dev%ct+g%h")


def requirements(name: str) -> list[str]:
    lines = (TOOLCHAIN / name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


class Metadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        if not TOOLCHAIN.is_dir():
            raise SystemExit(f"{HERE} must lie in ireerun's source, of which the wheel's command is built")
        compiler = requirements("requirements.txt")
        metadata["version"] = version()
        metadata["optional-dependencies"] = {
            "compile": compiler,
            "pytorch": compiler + requirements("requirements-pytorch.txt"),
        }


class Build(BuildHookInterface[BuilderConfig]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("go"):
            raise SystemExit("building ireerun's wheel needs Go on PATH; install Go, or a wheel that scripts/release has built")
        target = "/".join(output_of("go", "env", "GOOS", "GOARCH").split())
        if target not in PLATFORM_TAGS:
            raise SystemExit(f"ireerun does not run on {target}, but on: {', '.join(PLATFORM_TAGS)}")
        self.scratch = tempfile.TemporaryDirectory()
        output_of("go", "build", "-trimpath", f"-buildvcs={str(has_history()).lower()}", "-o", self.scratch.name, "./cmd/ireerun")
        (program,) = Path(self.scratch.name).iterdir()
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{PLATFORM_TAGS[target]}"
        build_data["shared_scripts"] = {str(program): program.name}
        if LICENSES.is_dir():
            build_data["extra_metadata"] = {str(LICENSES): "licenses"}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
