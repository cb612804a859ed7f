"""A progress bar that needs no other package."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from llm_do._client.waiting import on_caller
from llm_do.data import Progress

_WIDTH = 24
_DRAW_EVERY_S = 0.1


class _Bar:
    def __init__(self, noun: str, is_in_notebook: bool) -> None:
        self._noun = noun
        # A notebook shows stderr as it does an error.
        self._stream = sys.stdout if is_in_notebook else sys.stderr
        self._drawn, self._drawn_at = "", 0.0

    def draw(self, progress: Progress) -> None:
        is_last = progress.ended == progress.total
        if not is_last and time.monotonic() - self._drawn_at < _DRAW_EVERY_S:
            return
        filled = _WIDTH * progress.ended // max(progress.total, 1)
        parts = [
            f"[{'#' * filled:{_WIDTH}}] {progress.ended}/{progress.total} {self._noun}"
        ]
        parts += [f"{progress.failed} failed"] if progress.failed else []
        parts += [f"{progress.waiting} waiting"] if progress.waiting else []
        parts += [f"${cost:.4f}"] if (cost := progress.usage.cost_usd) else []
        line = ", ".join(parts).ljust(len(self._drawn))
        print(f"\r{line}", end="", file=self._stream, flush=True)
        self._drawn, self._drawn_at = line, time.monotonic()

    def finish(self) -> None:
        if self._drawn:
            print(file=self._stream, flush=True)


@contextlib.contextmanager
def showing(
    wish: bool | Callable[[Progress], object] | None, noun: str
) -> Iterator[Callable[[Progress], object] | None]:
    """By default there is a bar on a terminal and in a notebook."""
    is_in_notebook = "ipykernel" in sys.modules
    if wish is None:
        wish = is_in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    if callable(wish):
        yield on_caller(wish)
    elif not wish:
        yield None
    else:
        bar = _Bar(noun, is_in_notebook)
        try:
            yield on_caller(bar.draw)
        finally:
            on_caller(bar.finish)()
