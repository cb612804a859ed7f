"""Digests of a program's functions, by which a batch knows that its rows are out of date."""

import collections
import contextlib
import datetime
import dis
import enum
import hashlib
import inspect
import itertools
import numbers
import pathlib
import sys
import types
import uuid
from collections.abc import Iterator
from functools import partial
from typing import Any

from llm_do._calls.functions import is_partial, unbound

_SCALARS = (
    str,
    numbers.Number,
    bytes,
    enum.Enum,
    datetime.date,
    datetime.time,
    datetime.timedelta,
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


def _is_scalar(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return isinstance(value, (*_SCALARS, getattr(numpy, "generic", ())))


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
        elif (
            name.isupper() or _is_scalar(value) or isinstance(value, tuple | frozenset)
        ):
            yield name, _content(value)


def _named_by(routine: Any, owner: object) -> Iterator[tuple[str, object]]:
    """What its code reads in its closure, its module and its object."""
    steps = [*_instructions(routine.__code__)]
    in_closure = _read(steps, "STORE_DEREF", "LOAD_DEREF")
    for name, cell in zip(routine.__code__.co_freevars, routine.__closure__ or ()):
        if name in in_closure:
            with contextlib.suppress(ValueError):
                yield name, cell.cell_contents
    for name in _read(steps, "STORE_GLOBAL", "LOAD_GLOBAL", "LOAD_NAME"):
        yield name, routine.__globals__.get(name)
    if owner is not None:
        uses_super = "__class__" in routine.__code__.co_freevars
        for name in _read(
            steps, "STORE_ATTR", "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"
        ):
            for member in _members(owner, name, uses_super):
                yield name, member


def _read(steps: list[dis.Instruction], store: str, *loads: str) -> list[str]:
    """The names that are read, other than by an update such as `calls += 1`."""
    reads = collections.Counter(step.argval for step in steps if step.opname in loads)
    moves = ("ROT_TWO", "SWAP", "EXTENDED_ARG")
    for before, step in itertools.pairwise(
        it for it in steps if it.opname not in moves
    ):
        is_update = before.opname.startswith("INPLACE_") or (
            before.opname == "BINARY_OP" and before.argrepr.endswith("=")
        )
        if is_update and step.opname == store:
            reads[step.argval] -= 1
    return sorted(+reads)


def _members(owner: object, name: str, with_bases: bool) -> Iterator[object]:
    """What `name` may stand for in `owner`. A property is not run, and gives its getter."""
    kind = owner if isinstance(owner, type) else type(owner)
    inherited = [vars(base).get(name) for base in kind.__mro__ if with_bases]
    for member in [inspect.getattr_static(owner, name, None), *inherited]:
        if isinstance(member, property):
            member = member.fget
        if inspect.ismemberdescriptor(member):
            yield getattr(owner, name, None)
        elif isinstance(member, classmethod | staticmethod | types.FunctionType):
            yield member.__get__(owner, kind)
        else:
            yield member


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
            found.append(item if _is_scalar(item) else None)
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
