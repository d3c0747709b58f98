"""`min` and `max` of two numbers. numba compiles the built-ins in full for each pair of types."""

from typing import TypeVar

from onze.engine.compiler.jit import compiled

Number = TypeVar("Number", bound=float)


@compiled
def smaller(first: Number, second: Number) -> Number:
    return second if second < first else first


@compiled
def larger(first: Number, second: Number) -> Number:
    return second if second > first else first
