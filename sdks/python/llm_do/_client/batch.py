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

from llm_do._calls.hints import from_json
from llm_do._calls.values import to_json
from llm_do._client.connection import LOG
from llm_do._client.job import Job, stopped_early
from llm_do._client.request import kind_of, result_of
from llm_do._decode import decode
from llm_do.data import BatchEnded
from llm_do.errors import UsageError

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
        # A wider float would have digits that the data never had, as in 19.989999771118164.
        narrow = [
            name
            for name, kind in rows.dtypes.items()
            if str(kind).lower() in ("float16", "float32")
        ]
        rows = rows.astype(dict.fromkeys(narrow, "string"))
        rows = rows.astype(dict.fromkeys(narrow, "Float64"))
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


def _read(path: str, count: int) -> list[dict[str, Any]]:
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


def _field_names(kind: object) -> list[str]:
    return [
        *(
            getattr(kind, "model_fields", None)
            or getattr(kind, "__dataclass_fields__", ())
        )
    ]


def _by_field(answers: list[Any], output_type: object) -> dict[str, list[Any]]:
    """A column for each field of structured answers, and otherwise none."""
    if names := _field_names(output_type):
        return {
            name: [None if it is None else getattr(it, name) for it in answers]
            for name in names
        }
    if not all(isinstance(it, dict | None) for it in answers):
        return {}
    found = dict.fromkeys(name for it in answers for name in it or ())
    return {name: [(it or {}).get(name) for it in answers] for name in found}


def _columns(
    results: list[dict[str, Any]], of_answers: dict[str, list[Any]], taken: set[Any]
) -> dict[str, list[Any]]:
    own = {_free(name, "run", taken): name for name in (*_OF_RUN, *_OF_USAGE)}
    return {_free(name, "output", taken): it for name, it in of_answers.items()} | {
        column: [result[name] for result in results] for column, name in own.items()
    }


def _with_results(
    rows: Any,
    cells: list[dict[Any, Any]],
    results: list[dict[str, Any]],
    output_type: object,
) -> Any:
    answers = [result["output"] for result in results]
    whole = {"output": answers}
    if _is_frame(rows):
        frame, series = rows.copy(), sys.modules["pandas"].Series
        parts = _by_field(answers, output_type) or whole
        for name, column in _columns(results, parts, set(rows.columns)).items():
            # Beside a missing value, pandas would round integers to floats.
            has_gap = {type(it) for it in column} == {int, type(None)}
            frame[name] = series(column, dtype=object if has_gap else None).array
        return frame
    columns = _columns(results, whole, {name for row in cells for name in row})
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
        return _with_results(rows, cells, [], output_type)
    folder = tempfile.mkdtemp(prefix="llm-do-batch-")
    data, path = os.path.join(folder, "rows.jsonl"), out or f"{folder}/results.jsonl"
    is_finished = False
    try:
        await asyncio.to_thread(_write, cells, data)
        response = await start({"data": data, "out": path}).answered()
        if kind_of(response) == "usage":
            # The caller knows rows, and nothing of that file.
            message = response["error"]["message"].replace(f"{data}: line", "row")
            raise UsageError(message.replace(data, "the data"))
        if kind_of(response) == "cancelled":
            raise stopped_early("batch", None)
        ended = decode(BatchEnded, result_of(response))
        # Until the batch has begun, its output is that of an earlier call, for other rows.
        if not ended.has_begun:
            raise stopped_early("batch", ended.stopped)
        results = await asyncio.to_thread(_read, path, len(cells))
        is_finished = not ended.stopped and all(
            result["status"] in ("completed", None) for result in results
        )
        for result in results:
            if output_type is not None and result["status"] == "completed":
                _convert(result, output_type)
            elif result["status"] is None and not ended.stopped:
                result["status"] = "skipped"
        given_back = _with_results(rows, cells, results, output_type)
        if ended.stopped:
            error = stopped_early("batch", ended.stopped)
            error.results = given_back
            raise error
        if unanswered := sum(result["status"] != "completed" for result in results):
            message = "%d of %d rows have no answer; see their `status` and `error`"
            LOG.warning(message, unanswered, len(cells))
        if warned := [it["warnings"][0] for it in results if it["warnings"]]:
            message = "%d of %d rows have `warnings`, such as: %s"
            LOG.warning(message, len(warned), len(cells), warned[0])
        return given_back
    finally:
        _clean_up(folder, data, None if is_finished or out else path)


def _clean_up(folder: str, data: str, results: str | None) -> None:
    """Results that have been paid for are kept if the batch could go on from them."""
    if results is not None and os.path.exists(results):
        os.remove(data)
        LOG.warning("to go on with this batch, call it again with out=%r", results)
    else:
        shutil.rmtree(folder, ignore_errors=True)
