"""An agent's input, and the message that it becomes."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from llm_do.runtime.attachment import Attachment

__all__ = [
    "AgentArgs",
    "Attachment",
    "PromptContent",
    "PromptInput",
    "PromptMessages",
    "get_display_text",
]

PromptContent = str | Attachment
PromptMessages = Sequence[PromptContent]


class _WithoutPydantic:
    """Enough of a model for `PromptInput`, so that plain projects need no package."""

    def __init_subclass__(cls) -> None:
        if cls.__module__ != __name__:
            raise ModuleNotFoundError("No module named 'pydantic'", name="pydantic")

    def __init__(self, *, input: str, attachments: Sequence[str] = ()) -> None:
        self.input, self.attachments = input, list(attachments)

    def __repr__(self) -> str:
        return f"PromptInput(input={self.input!r}, attachments={self.attachments!r})"

    def model_dump(self, **_: object) -> dict[str, object]:
        return dict(vars(self))


if TYPE_CHECKING or find_spec("pydantic"):
    from pydantic import BaseModel
else:
    BaseModel = _WithoutPydantic


class AgentArgs(BaseModel):
    """The base of a class that `input_model_ref` names."""

    def prompt_messages(self) -> list[PromptContent]:
        """What the agent's model is sent."""
        raise NotImplementedError(
            f"{type(self).__name__} must define prompt_messages()"
        )


class PromptInput(AgentArgs):
    """The input of an agent that has no class of its own, and of an entry function."""

    input: str
    attachments: list[str] = []  # noqa: RUF012

    def prompt_messages(self) -> list[PromptContent]:
        return [self.input, *map(Attachment, self.attachments)]


def get_display_text(messages: PromptMessages) -> str:
    """The texts among `messages`, joined by spaces."""
    joined = " ".join(part for part in messages if isinstance(part, str))
    return joined if joined.strip() else "(no input)"
