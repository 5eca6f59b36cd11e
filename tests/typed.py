"""Holding what gunset's functions return against the types that they declare."""

import functools
import types
import typing

import gunset

TYPED = ["annotate_accept", "annotate_pull", "annotate_push", "build", "evaluate", "publish", "status", "train"]


def mismatch(value, kind, where="the result"):
    """Say where the value is not of this type, or return None."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        faults = [mismatch(value, option, where) for option in arguments]
        return faults[0] if all(faults) else None
    if typing.is_typeddict(kind) and isinstance(value, dict):
        hints = typing.get_type_hints(kind)
        # A trained model's scores also hold its run's record.
        if odd := (kind.__required_keys__ - value.keys()) or (kind.__total__ and value.keys() - hints.keys()):
            return f"{where} differs from {kind.__name__} in {odd}"
        parts = [(value[key], hints[key], f"{where}[{key!r}]") for key in value.keys() & hints.keys()]
    elif origin in (list, dict) and isinstance(value, origin):
        parts = [(each, arguments[-1], f"{where}[…]") for each in (value.values() if origin is dict else value)]
    elif kind is typing.Any or (
        origin is None and not typing.is_typeddict(kind) and isinstance(value, int | float if kind is float else kind)
    ):
        return None
    else:
        return f"{where} is {value!r}, and not {kind}"
    return next(filter(None, (mismatch(*part) for part in parts)), None)


def check_every_result():
    for name in TYPED:
        setattr(gunset, name, _checked(getattr(gunset, name)))


def _checked(function):
    @functools.wraps(function)
    def call(*arguments, **options):
        result = function(*arguments, **options)
        assert (fault := mismatch(result, typing.get_type_hints(function)["return"])) is None, fault
        return result

    return call
