"""Writes the libraries' types from the binary's JSON Schemas.

Usage: generate.py LLM_DO [--check]. With --check it writes nothing, and fails if a file is out of date.
"""

import json
import keyword
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

Schema = Any

NOTICE = "Written by sdks/generate.py from `llm-do schema`. Do not edit."
# These have one class or interface for each kind of event, with the fields that all of them share.
EVENT_METHODS = {"run.status": "run_status", "run.context": "run_context"}
AGENT_EVENTS = "UiAgentEvent"


def name_of(reference: Schema) -> str:
    return str(reference["$ref"]).rpartition("/")[2]


def camel(name: str) -> str:
    return name.title().replace("_", "")


def words_of(schema: Schema, width: int = 100) -> list[str]:
    text = schema.get("description", "") if isinstance(schema, dict) else ""
    return textwrap.wrap(text, width)


def branches(schema: Schema) -> list[Schema]:
    """The alternatives of a union, or nothing if it is none."""
    if isinstance(schema.get("type"), list):
        return [schema | {"type": one} for one in schema["type"]]
    if "enum" in schema:
        return [{"const": one} for one in schema["enum"]]
    return list(schema.get("oneOf") or schema.get("anyOf") or [])


class Types:
    """The protocol's named types, and the keys of an agent."""

    def __init__(self, rpc: Schema, agent: Schema) -> None:
        self.rpc = rpc
        agent = dict(
            agent, description="The keys of an agent file, apart from `tools`."
        )
        del agent["properties"]["tools"]
        self.definitions = agent.pop("$defs") | rpc["$defs"] | {"AgentKeys": agent}

    def reachable(self, roots: Iterable[Schema]) -> dict[str, Schema]:
        """The named types that `roots` use, each after those that it uses itself."""
        found: dict[str, Schema] = {}

        def visit(node: Schema) -> None:
            if isinstance(node, dict) and "$ref" in node and name_of(node) not in found:
                visit(self.definitions[name_of(node)])
                found[name_of(node)] = self.definitions[name_of(node)]
            if isinstance(node, dict | list):
                for child in node.values() if isinstance(node, dict) else node:
                    visit(child)

        visit(list(roots))
        return found

    def _messages(self, writer: str) -> Iterator[Schema]:
        for method in self.rpc["methods"].values():
            is_sender = method["sender"] in (writer, "both")
            if is_sender and "$ref" in method["params"]:
                yield method["params"]
            if not is_sender and "result" in method:
                yield method["result"]

    def sent(self) -> dict[str, Schema]:
        return self.reachable([*self._messages("client"), {"$ref": "AgentKeys"}])

    def received(self) -> dict[str, Schema]:
        return self.reachable([*self._messages("process"), {"$ref": "FaultData"}])

    def events(self) -> dict[str, Schema]:
        methods = self.rpc["methods"]
        shared = methods["agent.event"]["params"]
        events = {
            camel(tag): self._event(tag, methods[method]["params"], {})
            for method, tag in EVENT_METHODS.items()
        }
        for own in self.definitions[AGENT_EVENTS]["oneOf"]:
            tag = own["properties"]["type"]["const"]
            events[camel(tag)] = self._event(tag, shared, own)
        return {f"{name}Event": event for name, event in events.items()}

    def _event(self, tag: str, shared: Schema, own: Schema) -> Schema:
        parts = [
            shared,
            own,
            *([self.definitions[name_of(own)]] if "$ref" in own else []),
        ]
        fields = {
            name: it
            for part in parts
            for name, it in part.get("properties", {}).items()
        }
        fields.pop("event", None)
        return {
            "description": own.get("description") or shared["description"],
            "properties": {"type": None} | fields | {"type": {"const": tag}},
            "required": [
                "type",
                *(name for part in parts for name in part.get("required", [])),
            ],
        }


class Python:
    SCALARS: ClassVar = {
        "string": "str",
        "integer": "int",
        "number": "float",
        "boolean": "bool",
        "null": "None",
    }

    def hint(self, schema: Schema) -> str:
        if not isinstance(schema, dict):
            return "Any"
        if "$ref" in schema:
            return name_of(schema)
        if "const" in schema:
            return f"Literal[{json.dumps(schema['const'])}]"
        if alternatives := branches(schema):
            if all("const" in one for one in alternatives):
                return f"Literal[{', '.join(json.dumps(one['const']) for one in alternatives)}]"
            return " | ".join(dict.fromkeys(map(self.hint, alternatives)))
        if schema.get("type") == "array":
            return f"list[{self.hint(schema.get('items'))}]"
        if schema.get("type") == "object":
            return f"dict[str, {self.hint(schema.get('additionalProperties'))}]"
        return self.SCALARS.get(schema.get("type", ""), "Any")

    def _head(self, line: str, schema: Schema) -> list[str]:
        words = "\n    ".join(words_of(schema))
        return [
            "",
            "",
            *line.split("\n"),
            *([f'    """{words}"""', ""] if words else []),
        ]

    def _field(self, line: str, schema: Schema) -> list[str]:
        return [*(f"    # {words}" for words in words_of(schema)), f"    {line}"]

    def alias(self, name: str, schema: Schema) -> list[str]:
        return ["", f"{name}: TypeAlias = {self.hint(schema)}"]

    def typed_dict(self, name: str, schema: Schema) -> list[str]:
        lines = self._head(f"class {name}(TypedDict, total=False):", schema)
        for key, field in schema["properties"].items():
            hint = self.hint(field)
            hint = f"Required[{hint}]" if key in schema.get("required", []) else hint
            lines += self._field(f"{key}: {hint}", field)
        return lines

    def dataclass(self, name: str, schema: Schema, types: Types) -> list[str]:
        lines = self._head(f"@dataclass(kw_only=True)\nclass {name}:", schema)
        nested = []
        for key, field in schema["properties"].items():
            hint = self.hint(field)
            if isinstance(field, dict) and "const" in field:
                hint += f" = {json.dumps(field['const'])}"
            elif key not in schema["required"]:
                hint = self._optional(hint)
            attribute = f"{key}_" if keyword.iskeyword(key) else key
            lines += self._field(f"{attribute}: {hint}", field)
            inner = list(types.reachable([field]).items())[-1:]
            nested += [f'"{key}": {it}' for it, own in inner if "properties" in own]
        return lines + (
            [f"    _nested = {{{', '.join(nested)}}}  # noqa: RUF012"] if nested else []
        )

    def _optional(self, hint: str) -> str:
        if hint.startswith("list["):
            return f"{hint} = field(default_factory=list)"
        if hint == "bool":
            return "bool = False"
        return f"{hint.removesuffix(' | None')} | None = None"

    def module(self, summary: str, imports: str, body: list[str]) -> str:
        head = f'"""{summary}\n\n{NOTICE}\n"""\n\n# fmt: off\nfrom __future__ import annotations\n\n{imports}\n'
        return head + "\n".join(body) + "\n"

    def files(self, types: Types) -> dict[str, str]:
        def classes(named: dict[str, Schema]) -> list[str]:
            return [
                line
                for name, it in named.items()
                for line in (
                    self.dataclass(name, it, types)
                    if "properties" in it
                    else self.alias(name, it)
                )
            ]

        received, events = types.received(), types.events()
        used = types.reachable(events.values())
        own = classes(
            {name: it for name, it in used.items() if name not in received} | events
        )
        words = set(re.findall(r"\w+", " ".join(it for it in own if "#" not in it)))
        shared = ", ".join(sorted(words & received.keys()))
        tags = [
            f'    "{it["properties"]["type"]["const"]}": {name},'
            for name, it in events.items()
        ]
        return {
            "data.py": self.module(
                "What llm-do tells the library, apart from events.",
                "from dataclasses import dataclass\nfrom typing import Any, Literal, TypeAlias",
                [
                    f"\nPROTOCOL = {types.rpc['protocol']}",
                    f"MAX_MESSAGE_BYTES = {types.rpc['maxMessageBytes']}",
                    *classes(received),
                ],
            ),
            "events.py": self.module(
                "One class for each kind of event.",
                "from dataclasses import dataclass, field\nfrom typing import Any, Literal, TypeAlias\n\n"
                f"from llm_do.data import {shared}",
                [
                    *own,
                    f"\nEvent: TypeAlias = {' | '.join(events)}",
                    "\nBY_TYPE: dict[str, type[Event]] = {",
                    *tags,
                    "}",
                ],
            ),
            "_client/protocol.py": self.module(
                "What the library sends.",
                "from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict\n\n"
                "if TYPE_CHECKING:\n    from typing_extensions import Required",
                [
                    line
                    for name, it in types.sent().items()
                    for line in (self.typed_dict if "properties" in it else self.alias)(
                        name, it
                    )
                ],
            ),
        }


class TypeScript:
    SCALARS: ClassVar = {
        "string": "string",
        "integer": "number",
        "number": "number",
        "boolean": "boolean",
        "null": "null",
    }

    def type(self, schema: Schema) -> str:
        if not isinstance(schema, dict):
            return "unknown"
        if "$ref" in schema:
            return name_of(schema)
        if "const" in schema:
            return json.dumps(schema["const"])
        if alternatives := branches(schema):
            return " | ".join(dict.fromkeys(map(self.type, alternatives)))
        if "properties" in schema:
            return f"{{ {' '.join(line for _, line in self._fields(schema))} }}"
        if schema.get("type") == "array":
            return f"Array<{self.type(schema.get('items'))}>"
        if schema.get("type") == "object":
            return f"Record<string, {self.type(schema.get('additionalProperties'))}>"
        return self.SCALARS.get(schema.get("type", ""), "unknown")

    def _fields(self, schema: Schema) -> Iterator[tuple[Schema, str]]:
        for key, field in schema["properties"].items():
            mark = "" if key in schema.get("required", []) else "?"
            yield field, f"{key}{mark}: {self.type(field)};"

    def _comment(self, schema: Schema, indent: str = "") -> list[str]:
        words = " ".join(words_of(schema)).replace("*/", "*\\/")
        return [f"{indent}/** {words} */"] if words else []

    def declaration(self, name: str, schema: Schema) -> list[str]:
        if "properties" not in schema:
            return [
                "",
                *self._comment(schema),
                f"export type {name} = {self.type(schema)};",
            ]
        lines = ["", *self._comment(schema), f"export interface {name} {{"]
        for field, line in self._fields(schema):
            lines += [*self._comment(field, "  "), f"  {line}"]
        return [*lines, "}"]

    def file(self, types: Types) -> str:
        events = types.events()
        named = (
            types.sent() | types.received() | types.reachable(events.values()) | events
        )
        methods = [
            f'  "{name}": {{ params: {self.type(it["params"])}; result: {self.type(it["result"])} }};'
            for name, it in types.rpc["methods"].items()
            if it["sender"] == "client" and "result" in it
        ]
        lines = [
            f"// {NOTICE}",
            f"\nexport const PROTOCOL = {types.rpc['protocol']};",
            f"export const MAX_MESSAGE_BYTES = {types.rpc['maxMessageBytes']};",
            *(
                line
                for name, it in named.items()
                for line in self.declaration(name, it)
            ),
            f"\nexport type RunEvent = {' | '.join(events)};",
            "\n/** The client's requests. */\nexport interface Requests {",
            *methods,
            "}",
        ]
        return "\n".join(lines) + "\n"


def main() -> None:
    binary, *flags = sys.argv[1:]
    rpc, agent = (
        json.loads(subprocess.check_output([binary, "schema", name]))
        for name in ("rpc", "agent")
    )
    types, sdks = Types(rpc, agent), Path(__file__).parent
    files = {
        sdks / "python/llm_do" / name: text
        for name, text in Python().files(types).items()
    }
    files[sdks / "typescript/src/protocol.ts"] = TypeScript().file(types)
    for path, text in files.items():
        # A file that is written anew has Cargo rebuild the binary.
        if path.exists() and path.read_text(encoding="utf-8") == text:
            continue
        if flags != ["--check"]:
            path.write_text(text, encoding="utf-8")
        else:
            sys.exit(f"{path} is out of date; run `python3 sdks/generate.py {binary}`")


if __name__ == "__main__":
    main()
