"""Downloads or exports the models, once, each into a folder of its own."""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download

EXPORT_SCRIPT = Path(__file__).with_name("export.py")
EXPORT_REQUIREMENTS = Path(__file__).with_name("export-requirements.txt")


@dataclass(frozen=True)
class Download:
    """A repository on huggingface.co, and the ONNX file in it."""

    repository: str
    file: str


@dataclass(frozen=True)
class Export:
    """A kind of model that export.py knows, and its repository on huggingface.co. One without has random weights."""

    kind: str
    repository: str | None = None


SOURCES: dict[str, Download | Export] = {
    "minilm": Download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-int8": Download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "resnet18": Export("classifier", "timm/resnet18.a1_in1k"),
    "resnet50": Export("classifier", "timm/resnet50.a1_in1k"),
    "mobilenetv2": Export("classifier", "timm/mobilenetv2_100.ra_in1k"),
    "unet": Export("unet"),
    "vit-base": Export("classifier", "google/vit-base-patch16-224"),
    "whisper-tiny-encoder": Download("Xenova/whisper-tiny", "onnx/encoder_model.onnx"),
    "distilgpt2": Export("decoding-step", "distilbert/distilgpt2"),
}


def export_python(environment: Path) -> Path:
    """Returns a Python that has torch. That takes gigabytes, so it is kept apart from the other scripts' environment."""
    python = environment / "bin" / "python"
    install = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r", str(EXPORT_REQUIREMENTS)]
    if python.exists():
        trial = subprocess.run([*install, "--dry-run", "--no-index"], capture_output=True)
        if trial.returncode == 0:
            return python
    print(f"installing PyTorch into {environment}", file=sys.stderr)
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run(install, stdout=sys.stderr, check=True)
    return python


def fetch(name: str, folder: Path) -> Path:
    """Returns the path of a model's ONNX file. Its folder appears whole or not at all, so an interrupted run resumes."""
    model = folder / name / "model.onnx"
    if model.exists():
        return model
    source = SOURCES[name]
    print(f"{name}: fetching {source.repository}" if source.repository else f"{name}: exporting", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        partial = Path(scratch) / name
        partial.mkdir()
        if isinstance(source, Download):
            shutil.copyfile(hf_hub_download(source.repository, source.file), partial / model.name)
        else:
            python = export_python(folder / "export-environment")
            # -I keeps this package's modules from hiding those of the same names that torch imports.
            command = [python, "-I", EXPORT_SCRIPT, source.kind, partial / model.name, source.repository]
            subprocess.run([str(word) for word in command if word], stdout=sys.stderr, check=True)
        partial.rename(model.parent)
    return model
