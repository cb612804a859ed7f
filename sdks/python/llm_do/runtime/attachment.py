"""A file in an agent's input."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(init=False, unsafe_hash=True)
class Attachment:
    """A file for a model to read. A relative path is from the project's root."""

    path: Path

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
