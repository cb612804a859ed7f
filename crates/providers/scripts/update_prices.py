"""Writes src/prices/table.tsv from the installed genai-prices package.

Usage: pip install genai-prices && python3 update_prices.py

The format is described in src/prices/table.rs.
"""

import re
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

from genai_prices.data import providers

VENDORS = "anthropic aws deepseek google groq mistral openai openrouter x-ai"
RATES = "input_mtok output_mtok cache_read_mtok cache_write_mtok web_searches_kcount"
# The data gives no window for these.
WINDOWS = {
    "gemini-2.5-pro": 1048576,
    "gemini-3-pro-preview": 1048576,
    "gemini-3.1-pro-preview": 1048576,
}
# Names that the vendor has moved to a newer model, and that the data still gives to the older one.
MOVED = {"mistral-large-latest": "mistral-large-4"}
# Models that are newer than the data, by their patterns, with the window and prices that
# their vendor gives. They come first, since an older model's pattern may cover them too.
NEWER = [
    ("anthropic", "claude-opus-5-6|claude-opus-5-6-########", ",4,20,0.2,5,10"),
    ("anthropic", "claude-sonnet-5-6|claude-sonnet-5-6-########", ",2,10,0.1,2.5,10"),
]
NEWER_WINDOW = "1000000"


def from_regex(regex: str) -> list[str]:
    if "[tT][tT][sS]" in regex:
        return ["!*-tts*"]
    text = re.sub(r"\\d(?:\{(\d)\})?", lambda m: "#" * int(m[1] or 1), regex)
    text = text.replace("[-@]", "-").replace("\\.", ".").removeprefix("^")
    if re.search(r"[\\\[(|?+]", text):
        raise ValueError(f"cannot turn {regex} into a pattern")
    return [text[:-1] if text.endswith("$") else text + "*"]


def patterns(clause: Any) -> list[str]:
    ((kind, value),) = vars(clause).items()
    if kind in ("or_", "and_"):
        return [pattern for part in value for pattern in patterns(part)]
    if kind == "regex":
        return from_regex(value)
    forms = {"equals": "{}", "starts_with": "{}*", "ends_with": "*{}"}
    return [forms.get(kind, "*{}*").format(value).lower()]


def rate(price: Any) -> str:
    if hasattr(price, "tiers"):
        return ">".join(
            [f"{price.base:f}", *(f"{t.start}:{t.price:f}" for t in price.tiers)]
        )
    return "" if price is None else f"{price:f}"


def when(constraint: Any) -> str:
    if constraint is None:
        return ""
    if hasattr(constraint, "start_date"):
        return str((constraint.start_date - date(1970, 1, 1)).days)
    times = constraint.start_time, constraint.end_time
    if any(time.utcoffset() for time in times):
        raise ValueError(f"{constraint} is not in UTC")
    return "-".join(str(time.hour * 60 + time.minute) for time in times)


def tariff(constraint: Any, prices: Any) -> str:
    given = {name: price for name, price in vars(prices).items() if price is not None}
    # No price at all means a free model; prices in other units leave these unknown.
    given = given or {"input_mtok": 0, "output_mtok": 0}
    return ",".join(
        [when(constraint), *(rate(given.get(name)) for name in RATES.split())]
    )


rows = [f"# From genai-prices {version('genai-prices')}; see NOTICE beside this file."]
rows += [f"{vendor}\t{ids}\t{NEWER_WINDOW}\t{rates}" for vendor, ids, rates in NEWER]
for provider in (p for p in providers if p.id in VENDORS.split()):
    for model in provider.models:
        if isinstance(model.prices, list):
            tariffs = [tariff(price.constraint, price.prices) for price in model.prices]
        else:
            tariffs = [tariff(None, model.prices)]
        window = str(model.context_window or WINDOWS.get(model.id) or "")
        names = [name for name in patterns(model.match) if name not in MOVED]
        names += [name for name, target in MOVED.items() if target in names]
        rows.append("\t".join([provider.id, "|".join(names), window, *tariffs]))
(Path(__file__).parent / "../src/prices/table.tsv").write_text("\n".join(rows) + "\n")
