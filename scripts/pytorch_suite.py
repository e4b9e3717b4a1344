"""Exports small PyTorch programs, runs them through the ireerun command, and compares the results with PyTorch's.

    python scripts/pytorch_suite.py --ireerun PATH [CASE...]

The Python needs torch, and the command must find a compiler that has iree-turbine beside it.
"""

import collections
import dataclasses
import json
import re
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional
from torch.utils import _pytree as pytree

import case_runner
from case_runner import Failure, Workshop


def module_of(forward: Callable[..., Any], **members: Any) -> nn.Module:
    """Makes a module from its forward function and its members. A tensor becomes a buffer."""
    module = type("Model", (nn.Module,), {"forward": forward})()
    for name, member in members.items():
        if isinstance(member, torch.Tensor):
            module.register_buffer(name, member)
        else:
            module.add_module(name, member)
    return module.eval()


class Bench(Workshop):
    """One case's folder, with a model.pt2 and the model.vmfb that is compiled from it."""

    timeout_seconds = 600

    def __init__(self, ireerun: Path, folder: Path) -> None:
        super().__init__(ireerun, folder)
        self.source = folder / "model.pt2"
        torch.manual_seed(0)

    def export(self, model: nn.Module, *args: Any, dynamic: Any = None, **kwargs: Any) -> None:
        torch.export.save(torch.export.export(model, args, kwargs, dynamic_shapes=dynamic), self.source)

    def compile(self, *flags: str, fails_with: Sequence[str] = ()) -> None:
        self.command("compile", "model.pt2", "-o", "model.vmfb", *flags, fails_with=fails_with)

    def has_names(self, *names: str) -> None:
        """Checks that inspect prints these names in this order."""
        output = self.command("inspect", "model.vmfb")
        if not re.search(".*".join(rf"[( ]{re.escape(name)}: " for name in names), output):
            raise Failure(f"wanted the names {names} in:\n{output}")

    def offers(self, *wanted: str) -> None:
        """Checks that the module offers just these, each a kernel's name without its version, and its label."""
        found = re.findall(r"offer_(\w+?)_v\d+__(\w+)_[0-9a-f]{6}, run by", self.command("inspect", "model.vmfb"))
        names = sorted(f"{kernel} {label}" for kernel, label in found)
        if names != sorted(wanted):
            raise Failure(f"wanted the offers {sorted(wanted)}, got {names}")

    def matches(self, model: nn.Module, *args: Any, **kwargs: Any) -> None:
        self.gives(tensors_of(model(*args, **kwargs)), self.inputs_of((args, kwargs)))

    def gives(self, expected: list[torch.Tensor], inputs: list[str], command: Sequence[str] = ("run",)) -> None:
        files = [self.folder / f"output{index}.npy" for index in range(len(expected))]
        self.command(*command, "model.vmfb", *inputs, *(f"--output=@{file}" for file in files))
        for file, tensor in zip(files, expected, strict=True):
            np.testing.assert_allclose(np.load(file), tensor.detach().numpy(), rtol=1e-4, atol=1e-4, strict=True)

    def refuses(self, model: nn.Module, *args: Any, naming: Sequence[str]) -> None:
        """Checks that PyTorch refuses a call, and that ireerun does so before any kernel runs."""
        try:
            model(*args)
        except (AssertionError, IndexError, RuntimeError):
            self.command("run", "model.vmfb", *self.inputs_of(args), fails_with=["INVALID_ARGUMENT|OUT_OF_RANGE", *naming])
        else:
            raise Failure(f"PyTorch accepts {args}")

    def inputs_of(self, values: Any) -> list[str]:
        return self.inputs(tensor.numpy() for tensor in tensors_of(values))


def tensors_of(values: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(values) if leaf is not None]


CASES: dict[str, Callable[[Bench], None]] = {}


def case(function: Callable[[Bench], None]) -> Callable[[Bench], None]:
    CASES[function.__name__] = function
    return function


@case
def dynamic_batch(bench: Bench) -> None:
    model = nn.Sequential(nn.Linear(40, 300), nn.GELU(), nn.LayerNorm(300), nn.Linear(300, 3), nn.Softmax(-1)).eval()
    bench.export(model, torch.randn(4, 40), dynamic=[{0: Dim("batch", min=2, max=9)}])
    bench.compile()
    bench.has_names("input", "output0")
    exported = torch.export.load(bench.source).module()
    for batch in (1, 2, 9):  # PyTorch lets 1 through, in spite of the minimum.
        bench.matches(exported, torch.randn(batch, 40))
    bench.refuses(exported, torch.randn(10, 40), naming=["input", "10", "9"])


@case
def fixed_shapes(bench: Bench) -> None:
    model = module_of(lambda self, x, pairs: x.sum(1) * x.shape[0] + pairs.view(-1, 2).sum(1))
    rows = Dim("rows", min=3, max=50)
    bench.export(model, torch.randn(4, 5), torch.randn(8), dynamic=[{0: rows, 1: Dim("columns")}, {0: 2 * rows}])
    bench.compile()
    bench.matches(model, torch.randn(3, 7), torch.randn(6))
    bench.refuses(torch.export.load(bench.source).module(), torch.randn(2, 7), torch.randn(4), naming=["x", "3"])
    bench.compile("--shape=x=6x?")
    bench.matches(model, torch.randn(6, 2), torch.randn(12))
    bench.command("run", "model.vmfb", "--input=5x2xf32", "--input=10xf32", fails_with=["INVALID_ARGUMENT"])
    bench.compile("--shape=x_dim0=51", fails_with=["51", "at most 50"])
    bench.compile("--shape=pairs=7", fails_with=["relation between dimensions"])


Pair = collections.namedtuple("Pair", ["low", "high"])
pytree._register_namedtuple(Pair, serialized_type_name="suite.Pair")


@dataclasses.dataclass
class Batch:
    left: torch.Tensor
    right: list[torch.Tensor]


torch.export.register_dataclass(Batch, serialized_type_name="suite.Batch")


@case
def containers(bench: Bench) -> None:
    """The front end has none of these classes, as it has none of transformers'."""

    def forward(self: Any, batch: Batch, absent: None, *, scaleBy: torch.Tensor, extra: dict[str, torch.Tensor]) -> Any:
        total = batch.left * scaleBy - batch.right[0] / extra["divisor"]
        return {"total": total, "nothing": None, "range": Pair(total.min(), total.max()), "same": batch.left}

    model = module_of(forward)
    batch = Batch(torch.randn(3), [torch.randn(3)])
    keywords = {"extra": {"divisor": torch.tensor(3.0)}, "scaleBy": torch.randn(3)}
    bench.export(model, batch, None, **keywords)
    bench.compile()
    bench.has_names("batch.left", "batch.right.0", "extra.divisor", "scaleBy", "total", "range.low", "range.high", "same")
    bench.matches(model, batch, None, **keywords)


@case
def element_types(bench: Bench) -> None:
    def forward(self: Any, pixels: torch.Tensor, deltas: torch.Tensor) -> Any:
        weighted = (pixels.float() * self.brain.float() + self.half_floats.float() + self.bytes.float()) * self.mask
        return pixels // 2 + 200, pixels / 255, pixels.max(0).values, deltas * 2, pixels > 127, weighted

    size = 2000  # The importer stores large constants in another way than small ones.
    model = module_of(
        forward,
        brain=torch.randn(size).bfloat16(),
        half_floats=torch.randn(size).half(),
        bytes=torch.randint(256, (size,), dtype=torch.uint8),
        mask=torch.randn(size) > 0,
    )
    inputs = (torch.randint(256, (size,), dtype=torch.uint8), torch.tensor([-100, 100], dtype=torch.int8))
    bench.export(model, *inputs)
    bench.compile()
    bench.matches(model, *inputs)


@case
def table_bounds(bench: Bench) -> None:
    def forward(self: Any, ids: torch.Tensor, rows: torch.Tensor, clamped: torch.Tensor) -> Any:
        words = self.words(ids.long().unsqueeze(0) + 2) + self.positions(torch.arange(ids.shape[0]))
        inside = clamped.clone()
        inside[:1].clamp_(0, 4)
        return words, self.table[rows], self.table[inside]

    model = module_of(forward, words=nn.Embedding(52, 4), positions=nn.Embedding(6, 4), table=torch.randn(5, 3))

    def inputs(ids: list[int], row: int = 0, clamped: int = 0) -> tuple[torch.Tensor, ...]:
        return torch.tensor(ids, dtype=torch.int32), torch.tensor([row, 1]), torch.tensor([clamped])

    bench.export(model, *inputs([1, 2, 3]), dynamic=[{0: Dim.DYNAMIC}, None, None])
    bench.compile()
    bench.matches(model, *inputs([-2, 49, 0, 1, 2, 3], row=-5, clamped=1000))
    bench.matches(model, *inputs([7], row=4))
    bench.refuses(model, *inputs([0, 50]), naming=["ids", "50", "49"])
    bench.refuses(model, *inputs([-3, 0]), naming=["ids", "-3", "-2"])
    bench.refuses(model, *inputs([0] * 7), naming=["ids", "7", "6"])
    bench.refuses(model, *inputs([0, 0], row=5), naming=["rows", "5", "4"])
    bench.refuses(model, *inputs([0, 0], row=-6), naming=["rows", "-6", "-5"])


@case
def expanded_positions(bench: Bench) -> None:
    def forward(self: Any, x: torch.Tensor) -> Any:
        batch, length = x.shape
        return self.positions(torch.arange(length).unsqueeze(0).expand(batch, length))

    model = module_of(forward, positions=nn.Embedding(8, 4))
    bench.export(model, torch.randn(2, 3), dynamic=[{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}])
    bench.compile()
    bench.matches(model, torch.randn(3, 8))
    bench.refuses(model, torch.randn(3, 9), naming=["is 9", "8"])


@case
def state(bench: Bench) -> None:
    def forward(self: Any, x: torch.Tensor, slot: torch.Tensor) -> Any:
        older = self.older.clone()
        self.older.copy_(self.newer)
        self.newer.copy_(x)
        self.calls.add_(1)
        first = self.first.clone()
        self.first.fill_(0)
        self.slots.index_copy_(0, slot, self.slots[slot] + x)
        return older, self.calls * 1, self.slots.sum(0) + first

    def fresh() -> nn.Module:
        torch.manual_seed(1)
        size = 3000  # Large enough for the first values to go into the parameter file.
        buffers = {"older": torch.randn(size), "newer": torch.randn(size), "slots": torch.randn(4, size)}
        return module_of(forward, calls=torch.tensor(5), first=torch.tensor(7.0), **buffers)

    inputs = (torch.randn(3000), torch.tensor([2]))
    bench.export(fresh(), *inputs)
    bench.compile()
    # A run makes one call, so benchmark makes the sequences. The count that the model returns says how long one was.
    for iterations in (1, 2, 3):
        command = ["benchmark", "--function=main", f"--benchmark_min_time={iterations}x", "--enable_output_processing"]
        bench.command(*command, "model.vmfb", *bench.inputs_of(inputs), "--output=", "--output=@calls.npy", "--output=")
        calls = int(np.load(bench.folder / "calls.npy")) - 5
        if calls < iterations:
            raise Failure(f"the state counted {calls} of at least {iterations} calls")
        model = fresh()
        results = [model(*inputs) for _ in range(calls)]
        bench.gives(tensors_of(results[-1]), bench.inputs_of(inputs), command)
    bench.matches(fresh(), *inputs)  # No run has changed the files.
    bench.refuses(fresh(), inputs[0], torch.tensor([4]), naming=["slot", "4", "3"])


@case
def convolutions(bench: Bench) -> None:
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(inplace=True),
        nn.Conv2d(16, 16, 3, groups=16),
        nn.Hardswish(),
        nn.MaxPool2d(2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(16, 5),
    )
    model(torch.randn(8, 3, 20, 20) * 3 + 1)  # Gives the batch norm statistics of its own.
    model.eval()
    bench.export(model, torch.randn(2, 3, 20, 20), dynamic=[{0: Dim("batch")}])
    bench.compile()
    windows = ["convolution Dx10x10x16x3_3x3_s2_relu", "depthwise Dx8x8x16_3x3_hard_swish", "max_pool Dx4x4x16_2x2_s2"]
    bench.offers(*windows, "matmul Dx5x16")
    bench.matches(model, torch.randn(3, 3, 20, 20))
    bench.compile("--recipe=tiled")
    bench.matches(model, torch.randn(3, 3, 20, 20))


@case
def residual_blocks(bench: Bench) -> None:
    def forward(self: Any, x: torch.Tensor) -> Any:
        x = functional.max_pool2d(self.stem(x), 3, 1, 1)
        x = (self.norm(self.dense(x)) + x).relu()
        gated = x * self.gate(x.mean((2, 3), keepdim=True)).sigmoid()
        return self.grouped(torch.cat([gated, x], 1)) * self.scale + self.shortcut(x)

    model = module_of(
        forward,
        stem=nn.Conv2d(3, 16, (2, 5), padding="same"),
        dense=nn.Conv2d(16, 16, 3, padding=1, bias=False),
        norm=nn.BatchNorm2d(16),
        gate=nn.Conv2d(16, 16, 1),
        grouped=nn.Conv2d(32, 6, 3, stride=(1, 2), padding=(2, 1), dilation=(2, 1), groups=2),
        shortcut=nn.Conv2d(16, 6, 1, stride=(1, 2)),
        scale=torch.randn(6, 1, 1),
    )
    for tensor in (model.norm.weight, model.norm.bias, model.norm.running_mean, model.norm.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    bench.export(model, torch.randn(2, 3, 10, 12), dynamic=[{0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}])
    bench.compile()
    bench.offers(
        "convolution DxDxDx16x3_2x5",
        "max_pool DxDxDx16_3x3",
        "winograd DxDxDx16x16_3x3_tile4_add_relu",
        "matmul Dx16x16",
        "convolution DxDxDx6x32_3x3_s2_add",  # The two narrow groups are joined.
        "convolution DxDxDx6x16_1x1_s2",
    )
    for shape in ((1, 3, 1, 1), (2, 3, 13, 7)):
        bench.matches(model, torch.randn(shape))


@case
def convolutions_along_a_line(bench: Bench) -> None:
    layers = [nn.Conv1d(5, 20, 3, padding=1), nn.GELU(), nn.Conv1d(20, 20, 4, 2, groups=20), nn.ReLU6(), nn.MaxPool1d(2, 1, 1, 1)]
    model = nn.Sequential(*layers).eval()
    bench.export(model, torch.randn(1, 5, 30), dynamic=[{2: Dim.DYNAMIC}])
    bench.compile()
    bench.offers("convolution 1x1xDx20x5_1x3_gelu", "depthwise 1x1xDx20_1x4_s2_clamp", "max_pool 1x1xDx20_1x2")
    bench.matches(model, torch.randn(1, 5, 37) * 20)
    bench.refuses(model, torch.randn(1, 5, 3), naming=["is 3", "at least 4"])


@case
def convolutions_left_apart(bench: Bench) -> None:
    """Each image has as many channels as columns, so that a wrong axis would fit."""

    def forward(self: Any, x: torch.Tensor, weight: torch.Tensor) -> Any:
        shown = self.shown(x)
        return (
            *(shown, self.norm(shown)),
            self.by_column(x) * self.row,
            self.broadcast(x) + x[:, :, :1],
            self.norm(self.linear(x)),
            self.depthwise(x) + x,
            functional.conv2d(x, weight),
            functional.max_pool2d(x, 3, ceil_mode=True),
            self.transposed(x),
        )

    model = module_of(
        forward,
        shown=nn.Conv2d(4, 4, 2),
        norm=nn.BatchNorm2d(4),
        by_column=nn.Conv2d(4, 4, (2, 1)),
        row=torch.randn(4),
        broadcast=nn.Conv2d(4, 4, (3, 1)),
        linear=nn.Linear(4, 4),
        depthwise=nn.Conv2d(4, 4, 3, padding=1, groups=4),
        transposed=nn.ConvTranspose2d(4, 4, 2),
    )
    nn.init.normal_(model.norm.weight)
    inputs = (torch.randn(1, 4, 4, 4), torch.randn(2, 4, 3, 3))
    bench.export(model, *inputs)
    bench.compile()
    convolutions = ["convolution 1x3x3x4x4_2x2", "convolution 1x3x4x4x4_2x1", "convolution 1x2x4x4x4_3x1"]
    bench.offers(*convolutions, "matmul 16x4x4", "depthwise 1x4x4x4_3x3")
    bench.matches(model, *inputs)


@case
def attention(bench: Bench) -> None:
    def forward(self: Any, x: torch.Tensor, padding: torch.Tensor) -> Any:
        encoded = self.layer(x, src_key_padding_mask=padding & padding.new_ones(()))
        heads = encoded.unflatten(2, (4, 8)).transpose(1, 2)
        mixed = functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        return mixed.transpose(1, 2).contiguous().view(-1, 32)

    def inputs(batch: int, length: int) -> tuple[torch.Tensor, ...]:
        return torch.randn(batch, length, 32), torch.arange(length).expand(batch, length) > torch.arange(batch)[:, None] + 2

    model = module_of(forward, layer=nn.TransformerEncoderLayer(32, 4, 64, batch_first=True))
    dimensions = {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
    bench.export(model, *inputs(2, 5), dynamic=[dimensions, dimensions])
    bench.compile()
    for batch, length in ((1, 1), (3, 17)):
        bench.matches(model, *inputs(batch, length))


@case
def offered_products(bench: Bench) -> None:
    def forward(self: Any, x: torch.Tensor) -> Any:
        batch, length, _ = x.shape
        flat = torch.addmm(self.bias, x.view(-1, 24), self.matrix, beta=0.5, alpha=2).view(batch, length, 70)
        gelu = 0.5 * flat * (1 + torch.tanh(0.7978845608 * (flat + 0.044715 * flat**3)))
        summed = functional.relu(x + functional.dropout(self.down(gelu), training=False))
        scaled = functional.silu((x @ self.matrix[:, :9] - 1) / self.bias[:9].detach())
        rows = x.flatten(0, 1)
        return summed, scaled, self.head(rows), rows.mm(self.down.weight).clamp(max=0.5), torch.addmm(rows, rows, self.square)

    head = nn.Sequential(nn.Linear(24, 5, bias=False), nn.BatchNorm1d(5), nn.LeakyReLU(0.2))
    head(torch.randn(8, 24) * 3 + 1)  # Gives the batch norm statistics of its own.
    weights = {"matrix": torch.randn(24, 70) / 5, "bias": torch.rand(70) + 1, "square": torch.randn(24, 24)}
    model = module_of(forward, down=nn.Linear(70, 24), head=head, **weights)
    labels = ["70x24_tanh_gelu", "24x70_add_relu", "9x24_swish", "5x24_leaky_relu", "70x24_clamp", "24x24_add"]
    bench.export(model, torch.randn(2, 3, 24), dynamic=[{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}])
    bench.compile()
    bench.offers(*(f"matmul Dx{label}" for label in labels))
    for batch, length in ((1, 1), (3, 17)):
        bench.matches(model, torch.randn(batch, length, 24))
    bench.compile("--shape=x=1x7x24")
    bench.offers(*(f"matmul 7x{label}" for label in labels))
    bench.matches(model, torch.randn(1, 7, 24))
    bench.compile("--recipe=tiled")
    bench.offers()


@case
def products_left_apart(bench: Bench) -> None:
    def forward(self: Any, x: torch.Tensor, row: torch.Tensor) -> Any:
        self.changing.add_(1)
        shown, inner, almost = self.shown(x), self.inner(x), self.almost(x)
        gate = inner.sigmoid()
        return (
            *(shown, shown.relu()),
            *(gate, inner * gate),
            almost * (almost * 1.1).sigmoid(),
            self.broadcast(x) + row,
            torch.add(self.doubled(x), x[:, :6], alpha=2),
            1 - self.negated(x),
            self.left(x).relu() + self.right(x) + x[:, :9],
            x @ self.changing,
            self.wide(x.double()),
        )

    def fresh() -> nn.Module:
        torch.manual_seed(1)
        columns = {"shown": 2, "inner": 3, "almost": 4, "broadcast": 5, "doubled": 6, "negated": 7, "left": 9, "right": 9}
        layers = {name: nn.Linear(12, count) for name, count in columns.items()}
        return module_of(forward, changing=torch.randn(12, 10), wide=nn.Linear(12, 11).double(), **layers)

    inputs = (torch.randn(3, 12), torch.randn(1, 5))
    bench.export(fresh(), *inputs)
    bench.compile()
    bench.offers(*(f"matmul 3x{count}x12" for count in range(2, 8)), "matmul 3x9x12_relu", "matmul 3x9x12_add")
    bench.matches(fresh(), *inputs)


@case
def shared_weights(bench: Bench) -> None:
    """Two layers store one packed weight. The table is stored twice: packed, and as it is for the embedding."""

    def forward(self: Any, ids: torch.Tensor) -> Any:
        return self.tied(self.twice(self.twice(self.words(ids)).relu()))

    model = module_of(forward, words=nn.Embedding(64, 512), twice=nn.Linear(512, 512), tied=nn.Linear(512, 64))
    model.tied.weight = model.words.weight
    nn.init.normal_(model.words.weight, std=0.1)
    ids = torch.tensor([3, 63])
    bench.export(model, ids)
    bench.compile()
    bench.offers("matmul 2x512x512_relu", "matmul 2x512x512", "matmul 2x64x512")
    bench.matches(model, ids)
    needed = model.twice.weight.nbytes + 2 * model.words.weight.nbytes
    stored = (bench.folder / "model.irpa").stat().st_size
    if not needed <= stored < needed + model.words.weight.nbytes:
        raise Failure(f"the weights take {stored} bytes, and need {needed}")


@case
def offered_norms(bench: Bench) -> None:
    def forward(self: Any, x: torch.Tensor, scale: torch.Tensor) -> Any:
        offered = self.norm(x).relu(), self.rms(x[..., :19]), functional.layer_norm(x[..., :7], [7], eps=0.5) * 2 + 1
        return *offered, functional.layer_norm(x, [3, 40]), functional.layer_norm(x[..., :5], [5], scale)

    model = module_of(forward, norm=nn.LayerNorm(40), rms=nn.RMSNorm(19))
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    bench.export(model, torch.randn(2, 3, 40), torch.randn(5), dynamic=[{0: Dim.DYNAMIC}, None])
    bench.compile()
    bench.offers("layer_norm Dx40", "layer_norm Dx19", "layer_norm Dx7")
    bench.matches(model, torch.randn(5, 3, 40) + 2, torch.randn(5))


@case
def offered_attention(bench: Bench) -> None:
    attend = functional.scaled_dot_product_attention

    def forward(self: Any, x: torch.Tensor, memory: torch.Tensor, visible: torch.Tensor, bias: torch.Tensor) -> Any:
        query, key = x.transpose(1, 2), memory.permute(0, 2, 1, 3)
        return (
            attend(query, key, key[..., :5], visible[:, None, None]).transpose(1, 2),
            attend(query[..., :7], key[..., :7], key, is_causal=True, scale=0.7),
            attend(query[..., :6], key[:, :1, :, :6], key[:, :1], bias, enable_gqa=True).permute(2, 0, 1, 3),
            attend(x[:, :, 0], memory[:, :, 0], memory[:, :, 1]),
            # These do not fit: pairs of heads share keys, a mask has one column, and the floats are wide.
            attend(query, key[:, :2], key[:, :2], enable_gqa=True),
            attend(query, key, key, bias[:, :1]),
            attend(query.double(), key.double(), key.double()),
        )

    def inputs(batch: int, queries: int, keys: int) -> tuple[torch.Tensor, ...]:
        visible = torch.arange(keys) < torch.arange(batch)[:, None] * 3  # The first item sees no key.
        return torch.randn(batch, queries, 4, 8), torch.randn(batch, keys, 4, 8), visible, torch.randn(queries, keys)

    model = module_of(forward)
    dimensions = {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
    bench.export(model, *inputs(2, 3, 5), dynamic=[dimensions] * 4)
    bench.compile()
    bench.offers(*(f"attention Dx4xDxDx{depth}_masked" for depth in (8, 7, 6)), "attention 1xDxDxDx8")
    for sizes in ((1, 1, 1), (3, 19, 6), (2, 4, 70)):
        bench.matches(model, *inputs(*sizes))


@case
def views(bench: Bench) -> None:
    def forward(self: Any, x: torch.Tensor) -> Any:
        rows, columns, _ = x.shape
        return x.view(rows, columns * 3, 2), x.view(columns, rows, 6), x.view(rows, -1, 2), x.view(1, -1, 1, columns), x.view(-1)

    model = module_of(forward)
    bench.export(model, torch.randn(2, 4, 6), dynamic=[{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}])
    bench.compile()
    bench.matches(model, torch.randn(3, 5, 6))


@case
def unsupported_programs(bench: Bench) -> None:
    bench.export(module_of(lambda self, x, count: x * count), torch.ones(2), 3)
    bench.compile(fails_with=["input count is the Python value 3", "pass it as a tensor"])
    bench.export(module_of(lambda self, x: {"y": x + 1, "size": 2}), torch.ones(2))
    bench.compile(fails_with=["output size is the Python value 2"])
    bench.export(module_of(lambda self, Total: Total.add_(1) * 2), torch.ones(2))
    bench.compile(fails_with=["changes its input Total in place", "register_buffer"])
    bench.export(module_of(lambda self, x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))), torch.ones(2))
    bench.compile(fails_with=["cannot import cond"])


@case
def bad_files(bench: Bench) -> None:
    model = nn.Linear(2, 2)
    torch.save(model.state_dict(), bench.source)
    bench.compile(fails_with=["state dict", "torch.export.save"])
    with zipfile.ZipFile(bench.source, "a") as archive:  # torch no longer writes TorchScript, which also has this file.
        archive.writestr("model/constants.pkl", b"")
    bench.compile(fails_with=["TorchScript", "torch.export.save"])
    bench.export(model, torch.ones(2))
    bench.source.write_bytes(bench.source.read_bytes()[:500])
    bench.compile(fails_with=["not a .pt2 archive, or is damaged"])

    bench.export(model, torch.ones(2))
    with zipfile.ZipFile(bench.source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    program = json.loads(members["model/models/model.json"])
    program["torch_version"] = "9.1.0"
    program["schema_version"]["major"] += 1
    members["model/models/model.json"] = json.dumps(program).encode()
    with zipfile.ZipFile(bench.source, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    bench.compile(fails_with=["torch 9.1.0 saved", "schema version", "export it with torch"])


if __name__ == "__main__":
    case_runner.main(__doc__, Bench, CASES)
