"""Digests of a program's functions, by which a batch knows that its rows are out of date."""

import contextlib
import datetime
import decimal
import dis
import enum
import hashlib
import inspect
import pathlib
import types
from collections.abc import Iterator
from functools import partial
from typing import Any

from llm_do._calls.functions import is_partial, unbound

_SCALARS = (
    str,
    int,
    float,
    bytes,
    enum.Enum,
    decimal.Decimal,
    datetime.date,
    pathlib.PurePath,
)
_MAX_DEPTH = 16


def routine_of(function: object) -> Any:
    """What has its code."""
    routine = unbound(function)
    return routine if hasattr(routine, "__code__") else type(routine).__call__


def of_code(function: object) -> str:
    return _digest(_essence(getattr(routine_of(function), "__code__", None)))


def of_values(function: object) -> str:
    """It covers the plain values that the function has or names, and its module's functions that it
    calls. Whatever it may change by itself, such as a counter or a log, is left out."""
    return _digest([*_values(function, set())])


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _values(function: Any, seen: set[object]) -> Iterator[object]:
    owner = getattr(function, "__self__", None)
    while isinstance(function := inspect.unwrap(function, stop=is_partial), partial):
        yield _content([function.args, function.keywords])
        function = function.func
        owner = getattr(function, "__self__", None)
    owner = owner if inspect.isroutine(function) else function
    routine = routine_of(function)
    code = getattr(routine, "__code__", None)
    if code is None or code in seen:
        return
    seen.add(code)
    yield _content([routine.__defaults__, routine.__kwdefaults__])
    for name, value in _named_by(routine, owner):
        is_function = inspect.isroutine(value) or is_partial(value)
        home = is_function and getattr(routine_of(value), "__globals__", None)
        if home is routine.__globals__:
            yield name, of_code(value), [*_values(value, seen)]
        elif name.isupper() or isinstance(value, (*_SCALARS, tuple, frozenset)):
            yield name, _content(value)


def _named_by(routine: Any, owner: object) -> Iterator[tuple[str, object]]:
    """What its code reads and never assigns: in its closure, its module and its object."""
    steps = [*_instructions(routine.__code__)]
    read = {it.argval for it in steps if it.opname.startswith("LOAD_")}
    assigned = {
        it.argval
        for it in steps
        if it.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
    }
    closure = {}
    for name, cell in zip(routine.__code__.co_freevars, routine.__closure__ or ()):
        with contextlib.suppress(ValueError):
            closure[name] = cell.cell_contents
    for name in sorted(read - assigned):
        for place in (closure, routine.__globals__):
            if name in place:
                yield name, place[name]
        if owner is not None:
            # A property is not run.
            value = inspect.getattr_static(owner, name, None)
            is_method = inspect.isfunction(value)
            yield name, types.MethodType(value, owner) if is_method else value


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    """Those that have a name, also in the functions and comprehensions within it."""
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, types.CodeType):
            yield from _instructions(instruction.argval)
        elif instruction.opcode in dis.hasname or instruction.opcode in dis.hasfree:
            yield instruction


def _content(value: object, depth: int = 0) -> object:
    """Other objects are left out."""
    if isinstance(value, _SCALARS):
        return value
    if depth == _MAX_DEPTH:
        return None
    if isinstance(value, dict):
        return [_content(pair, depth + 1) for pair in list(value.items())]
    if isinstance(value, list | tuple):
        return [_content(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(ascii(_content(item, depth + 1)) for item in value)
    return None


def _essence(value: object) -> object:
    """What code does, without its place in a file or a notebook."""
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, [*map(_essence, value.co_consts)]
    # A set has another order in each process.
    return sorted(map(ascii, value)) if isinstance(value, frozenset) else value
