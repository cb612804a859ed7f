"""A folder with a project, and programs that run in it.

It needs LLM_DO_BINARY, and LLM_DO_TOOLS for the folder in which `scripts/test` installs its tools.
"""

import itertools
import json
import os
import queue
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

HERE = Path(__file__).parent
REPOSITORY = HERE.parents[1]
BINARY = os.path.abspath(os.environ["LLM_DO_BINARY"])
TOOLS = Path(os.environ["LLM_DO_TOOLS"]).absolute()
# The oldest that the library supports, with no package installed.
OLDEST_PYTHON = TOOLS / "oldest-python/bin/python"
NODE = TOOLS / "node22/bin/node"
PATIENCE_S = 60

# A shell's background job ignores Ctrl-C, and the programs that it starts would too.
signal.signal(signal.SIGINT, signal.default_int_handler)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = (int(child) for file in lists for child in file.read_text().split())
    return [child for child in children if is_running(child)]


def calls(*each, **conditions):
    """A scripted reply that makes these calls, each a tool's name and its arguments."""
    return {
        "turn": 1,
        "calls": [{"tool": tool, "args": args} for tool, args in each],
        **conditions,
    }


class Folder:
    def __init__(self, top):
        self.path = top / "work"
        self.path.mkdir()
        self.processes = []
        self.variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(top / "home"),
            "LLM_DO_HOME": str(top / "home"),
            "LLM_DO_BINARY": BINARY,
            "LLM_DO_MODEL": f"script:{top / 'replies.json'}",
            "HF_HUB_OFFLINE": "1",
            "NO_PROXY": "*",
            "PYTHONPATH": str(REPOSITORY / "sdks/python"),
            "PYTHONPYCACHEPREFIX": str(TOOLS / "pycache"),
        }
        (top / "node_modules").symlink_to(TOOLS / "node/node_modules")
        (top / "package.json").write_text('{"type": "module"}')

    def write(self, name, text=""):
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_text(text)

    def shop(self, *replies, main="", clerk=""):
        """Writes a project of two agents. A reply that is not scripted repeats the results or the input."""
        self.write(
            "shop/project.json", '{"agent_files": ["main.agent", "clerk.agent"]}'
        )
        self.write("shop/main.agent", f"---\n{main}\n---\nYou lead.\n")
        self.write(
            "shop/clerk.agent", f"---\ndescription: A clerk\n{clerk}\n---\nYou help.\n"
        )
        rest = [{"turn": 1, "text": "$input"}, {"text": "$result"}]
        self.write("../replies.json", json.dumps({"replies": [*replies, *rest]}))

    def effects(self):
        file = self.path / "effects"
        return file.read_text().splitlines() if file.exists() else []

    def start(self, *words, **options):
        options = {"cwd": self.path, "env": self.variables, "text": True} | options
        self.processes.append(subprocess.Popen(words, **options))
        return self.processes[-1]

    def finish(self, *words, code=0):
        process = self.start(
            *words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        output = process.communicate(timeout=PATIENCE_S)[0]
        assert process.returncode == code, output
        return output

    def llm_do(self, *words, code=0):
        return self.finish(BINARY, *words, code=code)

    def stored(self):
        return json.loads(self.llm_do("runs", "list", "--json"))


class Order:
    def __init__(self, number):
        self.number, self.reports = number, queue.SimpleQueue()
        self.events, self.asked = [], []
        self.run_id = self.end = None

    def until(self, is_enough):
        while not is_enough():
            assert self.end is None, self.end
            report = self.reports.get(timeout=PATIENCE_S)
            self.run_id = report.get("started", self.run_id)
            self.events += [report["event"]] if "event" in report else []
            self.asked += [report["asked"]] if "asked" in report else []
            self.end = report if "done" in report or "error" in report else None
        return self

    def each(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def has(self, kind):
        return self.until(lambda: self.each(kind))

    def done(self):
        assert "done" in self.until(lambda: self.end).end, self.end
        return self.end["done"]

    def output(self):
        return self.done()["output"]

    def fails(self, error, words=""):
        assert self.until(lambda: self.end).end.get("error") == error, self.end
        assert words in self.end["message"]
        return self.end


class Program:
    """One process of a driver."""

    def __init__(self, folder, command):
        self.process = folder.start(
            *command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._numbers, self._orders = itertools.count(1), {}
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for report in map(json.loads, self.process.stdout):
            self._orders[report["id"]].reports.put(report)

    def order(self, do, **fields):
        order = Order(next(self._numbers))
        self._orders[order.number] = order
        print(
            json.dumps({"id": order.number, "do": do, **fields}),
            file=self.process.stdin,
            flush=True,
        )
        return order

    def start(self, subject="Go", **more):
        return self.order("run", how="start", subject=subject, **more)

    def resume(self, run, **more):
        return self.order("run", how="resume", subject=run, **more)

    def rerun(self, run, **more):
        return self.order("run", how="rerun", subject=run, **more)

    def child(self):
        (only,) = children_of(self.process.pid)
        return only

    def kill(self):
        child = self.child()
        self.process.kill()
        eventually(lambda: not is_running(child))


@pytest.fixture
def folder(tmp_path):
    made = Folder(tmp_path)
    yield made
    for process in made.processes:
        process.kill()
        process.wait()


@pytest.fixture(params=["python", "typescript"])
def launch(request, folder):
    """Starts a program, and has it open a project with the functions that are named."""
    command = [OLDEST_PYTHON, HERE / "driver.py"]
    if request.param == "typescript":
        command = [NODE, shutil.copy(HERE / "driver.ts", folder.path.parent)]

    def launched(*tools, project="shop", **settings):
        program = Program(folder, command)
        if project:
            program.order("open", project=project, tools=tools, **settings).done()
        return program

    return launched
