"""Calls that mypy must accept, with the types that it must infer. It is never run."""

import dataclasses
from typing import Any, Literal

import llm_do
from typing_extensions import assert_type


@dataclasses.dataclass
class Verdict:
    team: str


def find(number: int) -> str:
    return str(number)


def mail(to: str, text: str) -> None:
    print(to, text)


def calls() -> None:
    tools = [find, mail]
    assert_type(llm_do.run("shop", tools=tools).output, Any)
    assert_type(llm_do.run("shop", output_type=Verdict).output, Verdict)
    assert_type(llm_do.run("shop", output_type=list[str]).output, list[str])
    assert_type(llm_do.run("shop", output_type=Verdict | None).output, Verdict | None)
    choice = llm_do.run("shop", output_type=Literal["yes", "no"])
    assert_type(choice.output, Literal["yes", "no"])
