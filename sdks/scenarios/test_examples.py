"""The programs of examples/shop."""

import json
import shutil
import socket
import subprocess
import sys
import urllib.request

import pytest
from conftest import (
    NODE,
    OLDEST_PYTHON,
    PATIENCE_S,
    REPOSITORY,
    children_of,
    eventually,
    is_running,
)

ANSWER = "The clerk says: Order 7 is refunded."


@pytest.fixture
def shop(folder):
    shutil.copytree(REPOSITORY / "examples/shop", folder.path, dirs_exist_ok=True)
    folder.variables["LLM_DO_MODEL"] = "script:offline.yaml"
    return folder


def refunds(shop):
    file = shop.path / "refunds.txt"
    return file.read_text().split() if file.exists() else []


class Application:
    def __init__(self, shop):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port, number = listener.getsockname()[1], listener.fileno()
            words = ["-m", "uvicorn", "app:app", "--fd", str(number)]
            self.process = shop.start(sys.executable, *words, pass_fds=[number])

    def post(self, path, body=None):
        headers = {"content-type": "application/json"}
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}{path}", json.dumps(body).encode(), headers
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=PATIENCE_S) as response:
            return [json.loads(line) for line in response]

    def kill(self):
        (child,) = children_of(self.process.pid)
        self.process.kill()
        eventually(lambda: not is_running(child))


def wait_and_die(shop):
    application = Application(shop)
    *steps, waiting = application.post("/questions", {"text": "Refund order 7"})
    made = [
        (step["agent"], step["depth"], step["tool"])
        for step in steps
        if step["type"] == "tool_call"
    ]
    assert made == [
        ("main", 0, "clerk"),
        ("clerk", 1, "find_order"),
        ("clerk", 1, "refund"),
    ]
    application.kill()
    assert (waiting["type"], refunds(shop)) == ("waiting", [])
    return waiting["run_id"], waiting["calls"][0]["id"]


def test_the_web_application_finishes_after_a_kill(shop):
    run, call = wait_and_die(shop)
    application = Application(shop)
    *steps, last = application.post(f"/runs/{run}/calls/{call}/approval")
    assert (last, refunds(shop)) == ({"type": "answer", "text": ANSWER}, ["7"])
    assert "find_order" not in [step["tool"] for step in steps]
    with pytest.raises(urllib.error.HTTPError, match="409"):
        application.post(f"/runs/{run}/calls/{call}/approval")
    assert refunds(shop) == ["7"]


def test_it_goes_on_with_what_was_approved_while_it_was_down(shop):
    shop.llm_do("runs", "approve", wait_and_die(shop)[0])
    assert refunds(shop) == []
    application = Application(shop)
    eventually(lambda: shop.stored()[0]["status"] == "completed")
    application.kill()
    Application(shop).post("/questions", {"text": "Where is order 7?"})
    assert (refunds(shop), len(shop.stored())) == (["7"], 3)


@pytest.mark.parametrize("command", [[OLDEST_PYTHON, "shop.py"], [NODE, "shop.ts"]])
def test_a_script_asks_and_refunds(shop, command):
    process = shop.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.communicate("y\n", timeout=PATIENCE_S)[0].endswith(f"{ANSWER}\n")
    assert (process.returncode, refunds(shop)) == (0, ["7"])


def test_the_notebook_runs_a_batch_over_a_data_frame(shop):
    program = """
import json, nbclient, nbformat
notebook = nbformat.read("questions.ipynb", as_version=4)
nbclient.NotebookClient(notebook, timeout=60, record_timing=False).execute()
open("outputs.json", "w").write(json.dumps(notebook.cells[-1].outputs))
"""
    shop.finish(sys.executable, "-c", program)
    *printed, table = json.loads((shop.path / "outputs.json").read_text())
    assert "2/2 rows" in "".join(output["text"] for output in printed)
    assert table["data"]["text/plain"].count("Order 7 is on its way.") == 2
    assert "bob" in table["data"]["text/html"]
    assert [run["status"] for run in shop.stored()] == ["completed"] * 2
