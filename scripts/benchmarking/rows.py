"""What is measured, and the target of each."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarking.measure import Sample, crowded_call, first_call, peak_memory, per_call, whole_command
from runtimes import DRIVERS, Runtime

MIB = 1 << 20
LARGE_MODELS = ("minilm", "gpt2", "resnet18")
MODELS = ("mlp", *LARGE_MODELS)
MEASURES: dict[str, Callable[[Runtime, str, float], Sample]] = {
    "call": per_call,
    "first-call": first_call,
    "crowded": crowded_call,
    "command": whole_command,
    "memory": peak_memory,
    "growth": per_call,
    "growth-command": whole_command,
}
TITLES = {
    "chain": "chain of 1,000 tiny dispatches",
    "chain-100": "chain of 100 tiny dispatches",
    "bytes-4": "add, tensors of 4 MiB",
    "bytes-40": "add, tensors of 40 MiB",
    "parameters-100": "100 parameters",
    "parameters-1000": "1,000 parameters",
    "device-loop": "loop of 400 steps over 1 MiB",
    "vulkan-loop-200": "loop of 200 steps over 1 MiB",
    "vulkan-loop-20": "loop of 20 steps over 1 MiB",
    "host-loop": "host loop of a million steps",
    "vmvx-matmul-f32-ukernels": "VMVX 256³ matmul, f32, microkernels",
    "vmvx-matmul-i8-ukernels": "VMVX 256³ matmul, i8, microkernels",
    "vmvx-matmul-f32": "VMVX 256³ matmul, f32",
    "vmvx-matmul-i8": "VMVX 256³ matmul, i8",
    "vmvx-add-exp": "VMVX 512² add and exp",
    "vmvx-add-exp-ukernels": "VMVX 512² add and exp, microkernels",
}


@dataclass(frozen=True)
class Row:
    """The target bounds ireerun's time over stock's, or for memory the bytes that it may use beyond stock's."""

    kind: str
    case: str
    driver: str
    target: float | None = None

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.case}/{self.driver}"

    @property
    def title(self) -> str:
        return TITLES.get(self.case, self.case)


def on_both(target: float, *cases: str) -> list[Row]:
    return [Row("call", case, driver, target) for case in cases for driver in DRIVERS]


ROWS = [
    Row("call", "mlp", "local-task", 0.25),
    Row("call", "mlp", "local-sync", 1.0),
    *(Row("call", model, "local-task", 0.9) for model in LARGE_MODELS),
    *(Row("call", model, "local-sync", 1.0) for model in LARGE_MODELS),
    *on_both(1.0, "chain"),
    *on_both(1.0, "device-loop"),
    Row("call", "host-loop", "local-sync", 1.0),  # It reaches no device.
    *on_both(0.15, "vmvx-matmul-f32-ukernels", "vmvx-matmul-i8-ukernels"),
    *on_both(0.25, "vmvx-matmul-f32", "vmvx-matmul-i8", "vmvx-add-exp", "vmvx-add-exp-ukernels"),
    *(Row("first-call", "device-loop", driver, 1.0) for driver in DRIVERS),
    Row("crowded", "mlp", "local-sync", 1.5),
    Row("command", "minilm", "local-task", 0.8),
    Row("command", "gpt2", "local-task", 0.8),
    Row("command", "mlp", "local-task", 2.0),
    Row("command", "device-loop", "local-task", 1.0),
    *(Row("memory", model, "local-task", 30 * MIB) for model in (*MODELS, "device-loop")),
    *(Row("growth", case, "local-task") for case in ("bytes-4", "bytes-40", "chain-100", "chain")),
    *(Row("growth-command", case, "local-task") for case in ("parameters-100", "parameters-1000")),
]
