"""`min` and `max` of two numbers. numba compiles the built-ins in full for each pair of types."""

from typing import Any

from onze.engine.jit import compiled


@compiled
def smaller(first: Any, second: Any) -> Any:
    return second if second < first else first


@compiled
def larger(first: Any, second: Any) -> Any:
    return second if second > first else first
