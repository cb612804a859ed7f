"""Holds requests to the types of the vendors' own SDKs, and costs to genai-prices.

Reads a JSON list of cases on stdin, and prints one line for each fault.
"""

import collections.abc
import json
import math
import sys
import types
import typing

import genai_prices
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google.genai import types as gemini
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import get_type_hints, is_typeddict


def fault(value, kind, path):
    """Why value is not of this type. Unlike pydantic, it refuses unknown keys."""
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return fault(value, args[0], path)
    if origin in (typing.Union, types.UnionType):
        faults = [fault(value, option, path) for option in args]
        return all(faults) and max(faults, key=lambda text: text.count("/"))
    if origin is typing.Literal:
        return value not in args and f"{path}: {value!r} is none of {args[:5]}"
    if is_typeddict(kind) and isinstance(value, dict):
        hints = get_type_hints(kind, include_extras=True)
        needed = {
            k for k, h in hints.items() if typing.get_origin(h) is typing.Required
        }
        if odd := (value.keys() - hints.keys()) | (needed - value.keys()):
            return f"{path}: {odd} unknown to, or missing from, {kind.__name__}"
        inner = (fault(value[key], hints[key], f"{path}/{key}") for key in value)
        return next(filter(None, inner), None)
    if origin is dict:
        return not isinstance(value, dict) and f"{path}: not an object"
    if (
        origin
        and issubclass(origin, collections.abc.Iterable)
        and isinstance(value, list)
    ):
        inner = (fault(item, args[0], f"{path}/{n}") for n, item in enumerate(value))
        return next(filter(None, inner), None)
    is_plain = kind in (str, int, float, bool, object, type(None))
    return not (is_plain and isinstance(value, kind)) and f"{path}: not {kind}"


def gemini_fault(body):
    kinds = {
        "contents": gemini.Content,
        "systemInstruction": gemini.Content,
        "tools": gemini.Tool,
        "toolConfig": gemini.ToolConfig,
        "generationConfig": gemini.GenerationConfig,
    }
    try:
        for key, value in body.items():
            for item in value if isinstance(value, list) else [value]:
                kinds[key].model_validate_json(json.dumps(item))
    except (KeyError, ValueError) as error:
        return repr(error)


def cost_fault(usage):
    prefix, name = usage["model"].split(":", 1)
    counts = genai_prices.Usage(
        input_tokens=usage["input_tokens"],
        cache_read_tokens=usage["cached_tokens"],
        output_tokens=usage["output_tokens"],
    )
    vendor = {"xai": "x-ai"}.get(prefix, prefix.split("-")[0])
    price = genai_prices.calc_price(counts, name, provider_id=vendor).total_price
    return not math.isclose(price, usage["cost_usd"]) and f"{usage} should cost {price}"


CHECKS = {
    "Chat": lambda body: fault(body, CompletionCreateParamsStreaming, ""),
    "Responses": lambda body: fault(body, ResponseCreateParamsStreaming, ""),
    "Anthropic": lambda body: fault(body, MessageCreateParamsStreaming, ""),
    "Gemini": gemini_fault,
    "cost": cost_fault,
}
for check, value in json.load(sys.stdin):
    if found := CHECKS[check](value):
        print(check, " ".join(found.split()))
