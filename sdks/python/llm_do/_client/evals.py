"""The report of an eval."""

from __future__ import annotations

import dataclasses
import warnings
from typing import Any

from llm_do._client.job import stopped_early
from llm_do._decode import decode
from llm_do.data import EvalEnded, EvalFailure

_MAX_LISTED = 20
_MAX_OUTPUT_CHARS = 300


@dataclasses.dataclass(kw_only=True, repr=False)
class Report:
    """It is true if the eval has passed, and it prints as the list of its failures."""

    id: str
    # The counts of cases.
    passed: int
    failed: int
    errors: int
    # Why it has not passed.
    shortfall: str | None
    failures: list[EvalFailure]
    # What `llm-do eval --json` prints.
    json: dict[str, Any]

    def __bool__(self) -> bool:
        return self.shortfall is None

    def __repr__(self) -> str:
        counts = f"{self.passed} passed, {self.failed} failed, {self.errors} had errors"
        lines = [f"eval {self.id}: {counts}; {self.shortfall or 'it has passed'}"]
        for failure in self.failures[:_MAX_LISTED]:
            lines.append(f"{failure.case!r} with {failure.model}: {failure.reason}")
            if failure.output is not None:
                lines.append(f"  answer: {failure.output[:_MAX_OUTPUT_CHARS]!r}")
            if failure.run_id is not None:
                lines.append(f"  llm-do runs show {failure.run_id}")
        if len(self.failures) > _MAX_LISTED:
            lines.append(f"and {len(self.failures) - _MAX_LISTED} more")
        return "\n".join(lines)

    def assert_passed(self) -> None:
        """Raises an `AssertionError` that lists the failures, unless the eval has passed."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(repr(self))


def report_of(result: dict[str, Any]) -> Report:
    ended = decode(EvalEnded, result)
    if ended.stopped:
        raise stopped_early("eval", ended.stopped)
    report = ended.report
    trials = (trial for case in report["cases"] for trial in case["trials"])
    each = dict.fromkeys(it for trial in trials for it in trial.get("warnings", ()))
    for warning in [*each][:_MAX_LISTED]:
        # pytest shows these for a test that passes too, unlike a log.
        warnings.warn(warning, stacklevel=1)
    return Report(
        id=report["id"],
        passed=report["passed"],
        failed=report["failed"],
        errors=report["errors"],
        shortfall=ended.shortfall,
        failures=ended.failures,
        json=report,
    )
