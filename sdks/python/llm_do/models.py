"""Models are the binary's business."""

from typing import NoReturn


def register_model_factory(*_: object, **__: object) -> NoReturn:
    raise NotImplementedError(
        "model factories are not offered; add the provider under `providers` in"
        " project.json, or put a server with an OpenAI-compatible API in front of it"
    )
