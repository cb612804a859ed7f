"""Which of a toolset's tools run without asking."""

from typing import Any, TypeVar

_Toolset = TypeVar("_Toolset")
_Config = dict[str, dict[str, Any]]
# Some projects set this attribute themselves.
_ATTRIBUTE = "__llm_do_approval_config__"


def set_toolset_approval_config(toolset: _Toolset, config: _Config) -> _Toolset:
    """By a tool's name: `{"pre_approved": True}`, `{"blocked": True}` or `{"read_only": True}`."""
    setattr(toolset, _ATTRIBUTE, config)
    return toolset


def get_toolset_approval_config(toolset: object) -> _Config | None:
    """What was set, if anything was."""
    config: _Config | None = getattr(toolset, _ATTRIBUTE, None)
    return config
