"""Whether a call of a toolset's tool needs approval, by all the toolsets that it passes."""

import dataclasses
import enum
from collections.abc import Iterator
from typing import Any

from llm_do._calls.functions import invoke
from llm_do.effects import marks_of
from llm_do.toolsets.approval import get_toolset_approval_config


class Approval(enum.Enum):
    NONE = "none"
    # An allow rule for the tool is enough.
    FOR_TOOL = "for_tool"
    # The code has singled this call out, so a rule for the whole tool is not enough.
    FOR_CALL = "for_call"


@dataclasses.dataclass
class Layer:
    """One of the toolsets that a call passes on its way to the tool."""

    # As the project made it. pydantic-ai copies a toolset for a run, without what was set on it.
    made: Any
    running: Any
    # The tool's name here.
    name: str

    @property
    def config(self) -> dict[str, Any]:
        return (get_toolset_approval_config(self.made) or {}).get(self.name, {})

    @property
    def marks(self) -> dict[str, bool]:
        """Those of the tool's function, if this toolset holds that."""
        tools = getattr(self.running, "tools", None)
        return marks_of(tools.get(self.name) if isinstance(tools, dict) else None)


def _layers(made: Any, running: Any, name: str, tool: Any) -> Iterator[Layer]:
    from pydantic_ai import toolsets

    while running is not None:
        yield Layer(made, running, name)
        if isinstance(running, toolsets.CombinedToolset):
            source, tool = tool.source_toolset, tool.source_tool
            pairs = zip(
                getattr(made, "toolsets", running.toolsets),
                running.toolsets,
                strict=False,
            )
            made = next((own for own, copy in pairs if copy is source), source)
            running = source
        elif isinstance(running, toolsets.WrapperToolset):
            if isinstance(running, toolsets.PrefixedToolset):
                name = name.removeprefix(f"{running.prefix}_")
            elif isinstance(running, toolsets.RenamedToolset):
                name = running.name_map.get(name, name)
            made, running = getattr(made, "wrapped", running.wrapped), running.wrapped
        elif type(running).__name__ == "DynamicToolset":
            made = running = getattr(running, "_toolset", None)
        else:
            return


def _asks_always(predicate: Any) -> bool:
    """Whether this is what `approval_required()` uses when it is given no predicate."""
    return str(getattr(predicate, "__module__", "")).startswith("pydantic_ai.")


class Gates:
    """All that has a say in the approval of one tool's calls."""

    def __init__(self, made: Any, running: Any, name: str, tool: Any) -> None:
        self.layers = list(_layers(made, running, name, tool))
        self._definition = tool.tool_def
        gates = [
            (layer, layer.running.approval_required_func)
            for layer in self.layers
            if hasattr(layer.running, "approval_required_func")
        ]
        self._predicates = [gate for gate in gates if not _asks_always(gate[1])]
        self._judges = [
            one for one in self.layers if hasattr(one.made, "needs_approval")
        ]
        # pydantic-ai itself would ask about every call.
        self.is_always_asked = (
            len(self._predicates) < len(gates) or tool.tool_def.kind == "unapproved"
        )

    @property
    def has_predicates(self) -> bool:
        return bool(self._predicates)

    def for_every_call(self) -> bool | None:
        """Whether calls need approval, or `None` if each has to be looked at."""
        is_blocked = any(layer.config.get("blocked") for layer in self.layers)
        if is_blocked or self._predicates or self._judges:
            return None
        return self.is_always_asked or self._asks_by_default()

    def _asks_by_default(self) -> bool:
        outermost = self.layers[0]
        if self.layers[-1].marks["needs_approval"]:
            return True
        if hasattr(outermost.made, "needs_approval"):
            return False
        return not outermost.config.get("pre_approved", bool(self._predicates))

    async def review(
        self, args: dict[str, Any], valid: dict[str, Any], context: Any
    ) -> Approval:
        """`valid` is `args` as the tool gets them. Raises `PermissionError` if the call is blocked."""
        for layer in self.layers:
            if layer.config.get("blocked"):
                raise PermissionError(
                    layer.config.get("block_reason", "this tool is blocked")
                )
        verdicts = [await _judge(layer, args, context) for layer in self._judges]
        for layer, predicate in self._predicates:
            definition = dataclasses.replace(self._definition, name=layer.name)
            own_context = dataclasses.replace(context, tool_name=layer.name)
            if predicate(own_context, definition, valid):
                return Approval.FOR_CALL
        if any(verdicts) or self.is_always_asked or self._asks_by_default():
            return Approval.FOR_TOOL
        return Approval.NONE


async def _judge(layer: Layer, args: dict[str, Any], context: Any) -> bool:
    """What a toolset's own `needs_approval` says."""
    config = get_toolset_approval_config(layer.made) or {}
    verdict = await invoke(layer.made.needs_approval, layer.name, args, context, config)
    if getattr(verdict, "is_blocked", False):
        raise PermissionError(
            getattr(verdict, "block_reason", None) or "this call is blocked"
        )
    return not getattr(verdict, "is_pre_approved", verdict is False)


def asks_for_approval(error: BaseException) -> bool:
    """Whether this is pydantic-ai's `ApprovalRequired`, which need not be installed."""
    return any(kind.__name__ == "ApprovalRequired" for kind in type(error).__mro__)
