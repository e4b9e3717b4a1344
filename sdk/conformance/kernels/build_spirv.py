"""Builds kernels.mlir as one SPIR-V executable.

    python build_spirv.py OUTPUT FLAG...

The compiler cannot put kernels with different numbers of constants into one SPIR-V module. So each is lowered in an
executable of its own, and these are joined before they are serialized.
"""

import re
import subprocess
import sys
from pathlib import Path


def blocks(text: str, operation: str) -> list[str]:
    """Returns each such operation, with its region."""
    pattern = rf"^( *){re.escape(operation)} .*?^\1}}[^\n]*\n"
    return [match[0] for match in re.finditer(pattern, text, re.MULTILINE | re.DOTALL)]


def with_ordinal(export: str, ordinal: int) -> str:
    return re.sub(r"ordinal\(\d+\)", f"ordinal({ordinal})", export)


def split(source: str) -> str:
    declarations, _, body = source.partition("hal.executable.source")
    kernels = zip(blocks(body, "hal.executable.export"), blocks(body, "func.func"), strict=True)
    parts = [declarations]
    for index, (export, function) in enumerate(kernels):
        content = f"{with_ordinal(export, 0)}builtin.module {{\n{function}}}\n"
        parts.append(f"hal.executable.source public @part{index} {{\n{content}}}\n")
    return "".join(parts)


def join(lowered: str) -> str:
    exports = blocks(lowered, "hal.executable.export")
    modules = blocks(lowered, "spirv.module")
    for executable in blocks(lowered, "hal.executable")[1:]:
        lowered = lowered.replace(executable, "")
    lowered = lowered.replace(exports[0], "".join(with_ordinal(export, index) for index, export in enumerate(exports)))
    return lowered.replace(modules[0], "".join(modules))


def compile_text(source: str, *flags: str) -> str:
    command = ["iree-compile", "-", "--iree-hal-executable-debug-level=0", *flags]
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def main() -> None:
    output, *flags = sys.argv[1:]
    source = Path(__file__).with_name("kernels.mlir").read_text()
    lowered = compile_text(split(source), "--compile-to=executable-targets", *flags)
    serialized = compile_text(join(lowered), "--compile-from=executable-targets", "--compile-to=hal", *flags)
    (data,) = re.findall(r'data = dense<"0x([0-9A-F]+)">', serialized)
    Path(output).write_bytes(bytes.fromhex(data))


if __name__ == "__main__":
    main()
