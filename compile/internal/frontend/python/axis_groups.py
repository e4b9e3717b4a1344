"""Tells which axes of a reshaped tensor come from which."""

from collections.abc import Sequence

import sympy

# A run of old axes, and the run of new axes that has the same elements.
Group = tuple[range, range]


def count(shape: Sequence[sympy.Expr], run: range) -> sympy.Expr:
    return sympy.expand(sympy.Mul(*shape[run.start : run.stop]))


def between(old: Sequence[sympy.Expr], new: Sequence[sympy.Expr]) -> list[Group]:
    """Cuts two shapes into as many runs as can be."""
    groups = []
    old_start = new_start = 0
    for old_end in range(1, len(old)):
        for new_end in range(new_start + 1, len(new)):
            if count(old, range(old_start, old_end)) == count(new, range(new_start, new_end)):
                groups.append((range(old_start, old_end), range(new_start, new_end)))
                old_start, new_start = old_end, new_end
                break
    return [*groups, (range(old_start, len(old)), range(new_start, len(new)))]
