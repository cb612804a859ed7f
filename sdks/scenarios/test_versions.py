"""Which changes of a Python function put a batch's rows out of date. Bytecode differs between Pythons."""

import json
import sys

import pytest
from conftest import OLDEST_PYTHON

# Each defines `tool`, whose answer depends on the number that takes the place of `$`.
SOURCES = [
    "import numpy\nmost = numpy.int64($)\ndef tool(): return most",
    "span = datetime.timedelta($)\ndef tool(): return span",
    "word = re.compile('$')\ndef tool(): return word.match('1')",
    "class Size(enum.Enum): S = $\ndef tool(): return Size.S.value",
    "class Rates: VAT = $\ndef tool(): return Rates.VAT",
    "rates = types.SimpleNamespace(vat=$)\ndef tool(): return rates.vat",
    "rate = $\ndef tool():\n global rate\n rate = rate or 5\n return rate",
    "def one(): return $\nWAYS = {'a': one}\ndef tool(): return WAYS['a']()",
    "class A:\n @staticmethod\n def fee(): return $\ndef tool(): return A.fee()",
    "class A:\n def fee(self): return $\ndef tool(): return A().fee()",
    "class A:\n def fee(self): return $\na = A()\ndef tool(): return a.fee()",
    "class A:\n N = $\n @classmethod\n def fee(cls): return cls.N\n def go(self): return self.fee()\ntool = A().go",
    "class A:\n @property\n def fee(self): return $\n def go(self): return self.fee\ntool = A().go",
    "class A:\n @functools.cached_property\n def fee(self): return $\n def go(self): return self.fee\ntool = A().go",
    "class A:\n def go(self): return $\nclass B(A):\n def go(self): return super().go()\ntool = B().go",
    "@dataclasses.dataclass\nclass A: fee: int = $\ndef tool(): return A()",
    "def fee(plan): return plan.fee\ntool = functools.partial(fee, types.SimpleNamespace(fee=$))",
    "@functools.singledispatch\ndef fee(it): ...\n@fee.register(int)\ndef _(it): return $\ndef tool(): return fee(0)",
    """
class Link:
    def __init__(self, rest): self.rest, self.fee = rest, $
    def total(self): return self.fee + self.rest.total()
tool = functools.reduce(lambda rest, _: Link(rest), range(5000), None).total""",
]

COUNTS = """
calls = 0
def make():
    seen = 0
    class Till:
        sent, log = 0, []
        def go(self):
            global calls
            nonlocal seen
            calls += 1
            seen += 1
            self.sent += 1
            self.log.append(1)
    return Till().go
tool = make()
"""

START = """
import json, sys
from llm_do._client.versions import of_values
def load(source):
    module = sys.modules["shop"] = type(sys)("shop")
    exec("import dataclasses, datetime, enum, functools, re, types\\n" + source, vars(module))
    return module.tool
"""


@pytest.fixture(params=[OLDEST_PYTHON, sys.executable], ids=["oldest", "newest"])
def python(request):
    return request.param


def test_each_change_is_seen_and_nothing_else(folder, python):
    sources = [it for it in SOURCES if python == sys.executable or "numpy" not in it]
    program = """
for source in json.loads(sys.argv[1]):
    first, same, other = (of_values(load(source.replace("$", n))) for n in "112")
    if first != same or first == other: print(source)
"""
    assert folder.finish(python, "-c", START + program, json.dumps(sources)) == ""


def test_what_a_function_only_updates_is_no_change(folder, python):
    program = """
tool = load(sys.argv[1])
before = of_values(tool)
tool()
print(before == of_values(tool))
"""
    assert folder.finish(python, "-c", START + program, COUNTS) == "True\n"
