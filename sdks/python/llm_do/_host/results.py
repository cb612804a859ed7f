"""What a tool has returned, with all of it that is meant for the model."""

import base64
import sys
from typing import Any

from llm_do._calls.values import to_json


def of_call(returned: Any) -> dict[str, object]:
    """The value as JSON, the texts that follow it, and the files among both."""
    messages = sys.modules.get("pydantic_ai.messages")
    if messages is None:
        return {"value": to_json(returned)}
    files: list[dict[str, str]] = []

    def without_files(value: Any) -> Any:
        if isinstance(value, messages.BinaryContent):
            name = f"file {len(files) + 1}"
            files.append({"name": name, "data": base64.b64encode(value.data).decode()})
            return f"[{name} is attached]"
        if isinstance(value, list | tuple):
            return [without_files(item) for item in value]
        if isinstance(value, dict):
            return {key: without_files(item) for key, item in value.items()}
        return value

    more = None
    if isinstance(returned, messages.ToolReturn):
        returned, more = returned.return_value, returned.content
    value = to_json(without_files(returned))
    parts = [more] if isinstance(more, str) else list(more or [])
    return {"value": value, "more": to_json(without_files(parts)), "files": files}
