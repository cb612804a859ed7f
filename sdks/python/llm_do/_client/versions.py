"""Digests of a program's functions, by which a batch knows that its rows are out of date."""

import collections
import contextlib
import dataclasses
import datetime
import dis
import enum
import functools
import hashlib
import inspect
import itertools
import numbers
import pathlib
import re
import sys
import types
import uuid
from collections.abc import Iterator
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
# Code calls these without naming them.
_OF_A_CLASS = ("__init__", "__post_init__", "__call__")
# How many objects deep a value may be. Objects can be linked without end.
_MAX_DEPTH = 3


def routine_of(function: object) -> Any:
    """What has its code."""
    routine = unbound(function)
    return routine if hasattr(routine, "__code__") else type(routine).__call__


def of_code(function: object) -> str:
    return _of_code(getattr(routine_of(function), "__code__", None))


def of_values(function: object) -> str:
    """It covers the plain values that the function has or names, and its module's code that it
    calls. A change too many costs little, since replies are reused; one too few is a wrong result."""
    return _digest([*_values(function, set(), 0)])


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _values(function: Any, seen: set[object], depth: int) -> Iterator[object]:
    owner, fixed = getattr(function, "__self__", None), []
    while is_partial(function := inspect.unwrap(function, stop=is_partial)):
        fixed += [function.args, function.keywords]
        function = function.func
        owner = getattr(function, "__self__", None)
    owner = owner if inspect.isroutine(function) else function
    routine = routine_of(function)
    code = getattr(routine, "__code__", None)
    if code is None:
        yield _Search({}, [], seen, depth).content(fixed)
        return
    in_closure, in_module, attributes = _read_by(code)
    search = _Search(routine.__globals__, attributes, seen, depth)
    key = (id(getattr(routine, "__func__", routine)), id(owner))
    is_new = key not in seen
    seen.add(key)
    yield search.content(fixed)
    if not is_new:
        return
    yield search.content([routine.__defaults__, routine.__kwdefaults__])
    for name, cell in zip(code.co_freevars, routine.__closure__ or ()):
        # `super()` is a use of that cell.
        if name in in_closure and name != "__class__":
            with contextlib.suppress(ValueError):
                yield search.named(name, cell.cell_contents)
    for name in in_module:
        yield search.named(name, routine.__globals__.get(name))
    if owner is not None:
        yield search.members(owner, attributes, "__class__" in code.co_freevars)


@dataclasses.dataclass
class _Search:
    """Finds what one function depends on in a value. It runs none of the program's code."""

    # The globals of the function's module.
    home: dict[str, Any]
    # Those that it reads, of whichever object.
    attributes: list[str]
    seen: set[object]
    depth: int

    def named(self, name: str, value: object) -> object:
        """A list or a dict is most often state, unless its name says that it is a constant."""
        is_state = isinstance(value, dict | list | set) and not name.isupper()
        return name, None if is_state else self.content(value)

    def members(self, owner: object, names: list[str], with_bases: bool) -> object:
        return [
            self.named(name, member)
            for name in names
            for member in _members(owner, name, with_bases)
            if member is not None
        ]

    def content(self, value: object) -> list[object]:
        """Each container is entered once, since data may refer back to itself."""
        found: list[object] = []
        rest, entered = [value], dict[int, int]()
        while rest:
            item = rest.pop()
            if not isinstance(item, dict | list | tuple | set | frozenset):
                found.append(self._single(item))
            elif isinstance(item, set | frozenset):
                found.append(sorted(ascii(self.content(one)) for one in item))
            elif id(item) in entered:
                found.append(("as at", entered[id(item)]))
            else:
                # Equal tuples are one object in one process and two in another.
                if not isinstance(item, tuple):
                    entered[id(item)] = len(found)
                found.append(("items", len(item)))
                rest += [*item, *item.values()] if isinstance(item, dict) else item
        return found

    def _single(self, value: Any) -> object:
        of_numpy = getattr(sys.modules.get("numpy"), "generic", ())
        if value is None or isinstance(value, (*_SCALARS, of_numpy)):
            return value
        if isinstance(value, re.Pattern):
            return value.pattern, value.flags
        if isinstance(value, enum.EnumMeta):
            return [*value]
        if inspect.isroutine(value) or is_partial(value):
            # `functools.singledispatch` keeps its cases there.
            cases = getattr(value, "registry", None)
            others = cases.values() if isinstance(cases, types.MappingProxyType) else ()
            return [self._code(it) for it in (value, *others)]
        if self.depth == _MAX_DEPTH:
            return None
        unnamed = _OF_A_CLASS if isinstance(value, type) else ("__call__",)
        inside = dataclasses.replace(self, depth=self.depth + 1)
        return inside.members(value, [*self.attributes, *unnamed], False)

    def _code(self, function: object) -> object:
        if getattr(routine_of(function), "__globals__", None) is not self.home:
            return None
        return of_code(function), [*_values(function, self.seen, self.depth)]


def _members(owner: object, name: str, with_bases: bool) -> Iterator[object]:
    """What `name` may stand for in `owner`. For a property that is its getter."""
    kind = owner if isinstance(owner, type) else type(owner)
    inherited = [vars(base).get(name) for base in kind.__mro__ if with_bases]
    for member in [inspect.getattr_static(owner, name, None), *inherited]:
        if isinstance(member, property):
            member = member.fget
        elif isinstance(member, functools.cached_property):
            member = member.func
        if inspect.ismemberdescriptor(member):
            yield getattr(owner, name, None)
        elif isinstance(member, classmethod | staticmethod | types.FunctionType):
            yield member.__get__(owner, kind)
        else:
            yield member


@functools.lru_cache
def _read_by(code: types.CodeType) -> tuple[list[str], list[str], list[str]]:
    """The names that it reads in its closure, in its module, and of objects."""
    moves = ("ROT_TWO", "SWAP", "EXTENDED_ARG")
    steps = [step for step in _instructions(code) if step.opname not in moves]
    return (
        _read(steps, "STORE_DEREF", "LOAD_DEREF"),
        _read(steps, "STORE_GLOBAL", "LOAD_GLOBAL", "LOAD_NAME"),
        _read(steps, "STORE_ATTR", "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"),
    )


def _read(steps: list[dis.Instruction], store: str, *loads: str) -> list[str]:
    """The names that are read, other than by an update such as `calls += 1`."""
    reads = collections.Counter(step.argval for step in steps if step.opname in loads)
    for before, step in itertools.pairwise(steps):
        is_update = before.opname.startswith("INPLACE_") or (
            before.opname == "BINARY_OP" and before.argrepr.endswith("=")
        )
        if is_update and step.opname == store:
            reads[step.argval] -= 1
    return sorted(+reads)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    """Also those of the functions and comprehensions within it."""
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _instructions(inner)


@functools.lru_cache
def _of_code(code: types.CodeType | None) -> str:
    return _digest(_essence(code))


def _essence(value: object) -> object:
    """What code does, without its place in a file or a notebook."""
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, [*map(_essence, value.co_consts)]
    # A set has another order in each process.
    return sorted(map(ascii, value)) if isinstance(value, frozenset) else value
