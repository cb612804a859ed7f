"""Hands rows to a batch through files, and gives them back with their results."""

from __future__ import annotations

import asyncio
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from llm_do._calls.values import from_json, to_json
from llm_do._client.connection import LOG
from llm_do._client.job import Job
from llm_do._client.request import kind_of, result_of
from llm_do._decode import decode
from llm_do.data import BatchEnded
from llm_do.errors import Stopped, UsageError

# A prompt, or the cells of a row: a dict, a dataclass or a pydantic model.
Row = Any

_OF_RUN = ("status", "error", "run_id", "warnings")
_OF_USAGE = ("input_tokens", "output_tokens", "cost_usd")


def _is_frame(rows: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(rows, pandas.DataFrame)


def _cells(rows: Any) -> list[dict[Any, Any]]:
    if _is_frame(rows):
        if not rows.columns.is_unique:
            raise UsageError("two columns have the same name; rename one of them")
        cells: list[dict[Any, Any]] = (
            rows.astype(object).where(rows.notna(), None).to_dict("records")
        )
        return cells
    if isinstance(rows, str | os.PathLike | Mapping) or not isinstance(rows, Iterable):
        raise UsageError(
            "a batch takes a list of rows or a DataFrame; for a file, use `llm-do batch`"
        )
    return [_cells_of(row) for row in rows]


def _cells_of(row: Row) -> dict[Any, Any]:
    if isinstance(row, Mapping):
        return dict(row)
    cells = to_json(row)
    return cells if isinstance(cells, dict) else {"input": cells}


def _write(cells: list[dict[Any, Any]], path: str) -> None:
    with open(path, "w", encoding="ascii") as file:
        for number, row in enumerate(cells, 1):
            try:
                file.write(json.dumps(to_json(row)) + "\n")
            except TypeError as error:
                raise UsageError(f"row {number} is not JSON: {error}") from None


def _read(path: str, count: int, output_type: object) -> list[dict[str, Any]]:
    """The results in the order of the rows. A row that has none has only nulls."""
    results = [dict.fromkeys(("output", *_OF_RUN, *_OF_USAGE)) for _ in range(count)]
    with open(path, "rb") as file:
        for line in map(json.loads, file):
            result = results[line["row"] - 1]
            result.update({name: line.get(name) for name in _OF_RUN})
            result.update({name: line["usage"].get(name) for name in _OF_USAGE})
            result["output"] = line["output"]
            if line.get("waiting"):
                result["status"] = "waiting"
            if output_type is not None and line["status"] == "completed":
                _convert(result, output_type)
    return results


def _convert(result: dict[str, Any], output_type: object) -> None:
    try:
        result["output"] = from_json(output_type, result["output"])
    except Exception as error:  # noqa: BLE001
        message = f"the answer does not suit the output type: {error}"
        result.update(output=None, status="error", error=message)


def _free(name: str, prefix: str, taken: set[Any]) -> str:
    """Where the data has taken a name, the result's column gets a prefix, as in the command's tables."""
    while name in taken:
        name = f"{prefix}.{name}"
    taken.add(name)
    return name


def _fields(answer: object) -> dict[str, Any] | None:
    if isinstance(answer, dict):
        return answer
    names = getattr(type(answer), "model_fields", None) or getattr(
        answer, "__dataclass_fields__", None
    )
    return None if names is None else {name: getattr(answer, name) for name in names}


def _columns(
    results: list[dict[str, Any]], taken: set[Any], spreads: bool
) -> dict[str, list[Any]]:
    """With `spreads`, a structured answer has a column for each field."""
    answers = [result["output"] for result in results]
    given = [_fields(answer) for answer in answers if answer is not None]
    parts = {"output": answers}
    if spreads and given and all(given):
        fields = [_fields(answer) or {} for answer in answers]
        names = dict.fromkeys(name for own in fields for name in own)
        parts = {name: [own.get(name) for own in fields] for name in names}
    own = {_free(name, "run", taken): name for name in (*_OF_RUN, *_OF_USAGE)}
    return {_free(name, "output", taken): it for name, it in parts.items()} | {
        column: [result[name] for result in results] for column, name in own.items()
    }


def _with_results(
    rows: Any, cells: list[dict[Any, Any]], results: list[dict[str, Any]]
) -> Any:
    if _is_frame(rows):
        frame = rows.copy()
        for name, column in _columns(results, set(rows.columns), True).items():
            frame[name] = column
        return frame
    columns = _columns(results, {name for row in cells for name in row}, False)
    return [
        row | {name: column[at] for name, column in columns.items()}
        for at, row in enumerate(cells)
    ]


async def run(
    rows: Any,
    out: str | None,
    output_type: object,
    start: Callable[[dict[str, str]], Job],
) -> Any:
    if out is not None and not out.endswith(".jsonl"):
        raise UsageError("`out` keeps the results as JSON lines, so end it in .jsonl")
    cells = _cells(rows)
    if not cells:
        return _with_results(rows, cells, [])
    folder = tempfile.mkdtemp(prefix="llm-do-batch-")
    data, path = os.path.join(folder, "rows.jsonl"), out or f"{folder}/results.jsonl"
    is_finished = False
    try:
        await asyncio.to_thread(_write, cells, data)
        response = await start({"data": data, "out": path}).answered()
        ended = None
        if kind_of(response) == "usage":
            # The caller knows rows, and nothing of that file.
            message = response["error"]["message"].replace(f"{data}: line", "row")
            raise UsageError(message.replace(data, "the data"))
        if kind_of(response) != "cancelled":
            ended = decode(BatchEnded, result_of(response))
        results = None
        if os.path.exists(path):
            results = await asyncio.to_thread(_read, path, len(cells), output_type)
        if ended is None or ended.stopped or results is None:
            stopped = ended and ended.stopped
            why = stopped.message if stopped else "it was cancelled"
            error = Stopped(f"the batch has stopped early, since {why}")
            error.cause = stopped.cause if stopped else "cancelled"
            error.results = results and _with_results(rows, cells, results)
            raise error
        for result in results:
            result["status"] = result["status"] or "skipped"
        unanswered = sum(result["status"] != "completed" for result in results)
        if unanswered:
            LOG.warning(
                "%d of %d rows have no answer; see their `status` and `error`",
                unanswered,
                len(cells),
            )
        is_finished = all(it["status"] in ("completed", "skipped") for it in results)
        return _with_results(rows, cells, results)
    finally:
        _clean_up(folder, data, None if is_finished or out else path)


def _clean_up(folder: str, data: str, results: str | None) -> None:
    """Results that have been paid for are kept if the batch could go on from them."""
    if results is not None and os.path.exists(results):
        os.remove(data)
        LOG.warning("to go on with this batch, call it again with out=%r", results)
    else:
        shutil.rmtree(folder, ignore_errors=True)
