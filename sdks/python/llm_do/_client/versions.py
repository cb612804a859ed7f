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
import uuid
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
    uuid.UUID,
)


def routine_of(function: object) -> Any:
    """What has its code."""
    routine = unbound(function)
    return routine if hasattr(routine, "__code__") else type(routine).__call__


def of_code(function: object) -> str:
    return _digest(_essence(getattr(routine_of(function), "__code__", None)))


def of_values(function: object) -> str:
    """It covers the plain values that the function has or names, and its module's functions that it
    calls. A change too many costs little, since replies are reused; one too few is a wrong result."""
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
    key = (id(getattr(routine, "__func__", routine)), id(owner))
    if code is None or key in seen:
        return
    seen.add(key)
    yield _content([routine.__defaults__, routine.__kwdefaults__])
    for name, value in _named_by(routine, owner):
        is_function = inspect.isroutine(value) or is_partial(value)
        home = is_function and getattr(routine_of(value), "__globals__", None)
        if home is routine.__globals__:
            yield name, of_code(value), [*_values(value, seen)]
        elif name.isupper() or isinstance(value, (*_SCALARS, tuple, frozenset)):
            yield name, _content(value)


def _named_by(routine: Any, owner: object) -> Iterator[tuple[str, object]]:
    """What its code reads in its closure, its module and its object. A variable that it assigns
    itself, such as a counter, is left out."""
    steps = [*_instructions(routine.__code__)]

    def names(*operations: str) -> set[str]:
        return {step.argval for step in steps if step.opname in operations}

    for name, cell in zip(routine.__code__.co_freevars, routine.__closure__ or ()):
        if name not in names("STORE_DEREF"):
            with contextlib.suppress(ValueError):
                yield name, cell.cell_contents
    for name in sorted(names("LOAD_GLOBAL", "LOAD_NAME") - names("STORE_GLOBAL")):
        yield name, routine.__globals__.get(name)
    for name in sorted(names("LOAD_ATTR", "LOAD_METHOD")) if owner is not None else ():
        # A property is not run.
        value = inspect.getattr_static(owner, name, None)
        is_bound = inspect.isfunction(value) or inspect.ismemberdescriptor(value)
        yield name, getattr(owner, name, None) if is_bound else value


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    """Also those of the functions and comprehensions within it."""
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _instructions(inner)


def _content(value: object) -> list[object]:
    """The plain values in it. Each container is entered once, since data may refer back to itself."""
    found: list[object] = []
    rest, entered = [value], dict[int, int]()
    while rest:
        item = rest.pop()
        if not isinstance(item, dict | list | tuple | set | frozenset):
            found.append(item if isinstance(item, _SCALARS) else None)
        elif isinstance(item, set | frozenset):
            found.append(sorted(ascii(_content(one)) for one in item))
        elif id(item) in entered:
            found.append(("as at", entered[id(item)]))
        else:
            # Equal tuples are one object in one process and two in another.
            if not isinstance(item, tuple):
                entered[id(item)] = len(found)
            found.append(("items", len(item)))
            rest += [*item, *item.values()] if isinstance(item, dict) else item
    return found


def _essence(value: object) -> object:
    """What code does, without its place in a file or a notebook."""
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, [*map(_essence, value.co_consts)]
    # A set has another order in each process.
    return sorted(map(ascii, value)) if isinstance(value, frozenset) else value
