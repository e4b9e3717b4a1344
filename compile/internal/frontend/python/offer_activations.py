"""The activations that a kernel can end with."""

import enum
import math
from dataclasses import dataclass

from mlir_code import Value
from offer_dispatch import Body

TANH_SCALE = math.sqrt(2 / math.pi)
TANH_CUBIC = 0.044715


class Kind(enum.IntEnum):
    """The numbers are stored in modules."""

    CLAMP = 0
    LEAKY_RELU = 1
    GELU = 2
    TANH_GELU = 3
    SWISH = 4
    HARD_SWISH = 5


@dataclass(frozen=True)
class Activation:
    """The default changes nothing."""

    kind: Kind = Kind.CLAMP
    # The bounds of a clamp. The first is also the slope of a leaky ReLU or a swish.
    first: float = -math.inf
    second: float = math.inf

    @classmethod
    def read(cls, body: Body) -> "Activation":
        return cls(Kind(body.fixed()), body.number(), body.number())

    def constants(self) -> list[float]:
        return [int(self.kind), float(self.first), float(self.second)]

    def label(self) -> str:
        return {NONE: "", RELU: "relu"}.get(self, self.kind.name.lower())

    def apply(self, x: Value) -> Value:
        match self.kind:
            case Kind.CLAMP:
                return x if self == NONE else _clamp(x, self.first, self.second)
            case Kind.LEAKY_RELU:
                return x.compare("olt", 0).choose(x * self.first, x)
            case Kind.GELU:
                return x * 0.5 * ((x * math.sqrt(0.5)).apply("math.erf") + 1)
            case Kind.TANH_GELU:
                return x * 0.5 * (((x * x * TANH_CUBIC + 1) * x * TANH_SCALE).apply("math.tanh") + 1)
            case Kind.SWISH:
                return x / ((x * -self.first).apply("math.exp") + 1)
            case Kind.HARD_SWISH:
                return x * _clamp(x * (1 / 6) + 0.5, 0, 1)


NONE = Activation()
RELU = Activation(first=0)


def _clamp(x: Value, low: float, high: float) -> Value:
    return x.apply("arith.maximumf", low).apply("arith.minimumf", high)
