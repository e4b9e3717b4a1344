"""What is released keeps working. api/python.txt lists it, and may only gain lines."""

import inspect

from support import ROOT

import ireerun

SPECIAL = {"__call__", "__getitem__", "__enter__", "__await__", "__array__"}
BUILT_IN_BASES = {LookupError, MemoryError, TimeoutError, ValueError}
CONSTRUCTED = {"Runtime", "InferenceSession", "SessionOptions"}


def lines_of_function(name, function):
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = position if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD else parameter.kind.description
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        if parameter.name != "self":
            yield f"{name}({place}: {parameter.name}{default})"


def lines_of_class(name, kind):
    yield name
    for base in kind.__mro__[1:]:
        if base.__name__ in ireerun.__all__ or base in BUILT_IN_BASES:
            yield f"{name} is {base.__name__}"
    if name in CONSTRUCTED:
        yield from lines_of_function(name, kind.__init__)
    own = [base for base in kind.__mro__ if base.__module__.startswith("ireerun")]
    for member in {member for base in own for member in [*vars(base), *inspect.get_annotations(base)]}:
        if member.startswith("_") and member not in SPECIAL:
            continue
        value = getattr(kind, member, None)
        yield from lines_of_function(f"{name}.{member}", value) if inspect.isfunction(value) else [f"{name}.{member}"]


def surface():
    lines = set()
    for name in ireerun.__all__:
        value = getattr(ireerun, name)
        lines.update(lines_of_class(name, value) if inspect.isclass(value) else lines_of_function(name, value))
    return lines


def test_the_surface_is_as_promised():
    promised = set((ROOT / "api" / "python.txt").read_text(encoding="utf-8").splitlines())
    assert not promised - surface(), "these were released, and must stay"
    assert not surface() - promised, "add these to api/python.txt, if they are to be promised"
