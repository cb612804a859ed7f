"""What an approver returns."""

from __future__ import annotations

import enum
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from llm_do._calls.values import to_json
from llm_do.data import Approval


class Deny:
    """A no, with a reason for the model."""

    def __init__(self, reason: str | None = None) -> None:
        self.reason = reason

    def __bool__(self) -> bool:
        return False


class _Later(enum.Enum):
    LATER = "later"


# The run stops, and waits for an answer from any process.
LATER = _Later.LATER

Answer = bool | Deny | _Later | Mapping[str, Any]
Approver = Callable[[Approval], Answer | Awaitable[Answer]]


def to_message(answer: object, approval: Approval) -> dict[str, object]:
    """Only True is a yes, since a text such as "no" would count as true."""
    match answer:
        case True:
            return {"decision": "approve"}
        case False:
            return {"decision": "deny"}
        case Deny():
            reason = None if answer.reason is None else str(answer.reason)
            return {"decision": "deny", "reason": reason}
        case _Later.LATER:
            return {"decision": "later"}
        case Mapping() if approval.question:
            return {"decision": "approve", "values": to_json(answer)}
    raise TypeError(
        f"an approver returns True, False, llm_do.Deny(reason) or llm_do.LATER, not {answer!r}"
    )
