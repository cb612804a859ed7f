"""Writes layout.ld from the functions that a short run really executes.

Usage, from the repository's root, with valgrind installed:

    python3 crates/cli/scripts/update_layout.py

Run it when scripts/bench shows that one answer's memory has grown.
"""

import bisect
import os
import re
import subprocess
import tempfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

LAYOUT = Path(__file__).parent.parent / "layout.ld"
HEADER = """\
/* Written by scripts/update_layout.py. Most of a short run's memory is this program's own code,
   which the kernel maps up to 2 MiB at a time around each page that is touched. So the functions
   that such a run executes are kept side by side. A name that matches nothing does no harm. */
"""
REPLY = (
    b'data: {"choices":[{"index":0,"delta":{"content":"Hi "}}]}\n\n' * 300
    + b'data: {"choices":[{"delta":{},"finish_reason":"stop"}]}\n\n'
    + b'data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":9}}\n\n'
    + b"data: [DONE]\n\n"
)
CALL = (
    b'data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":'
    b'{"name":"read_file","arguments":"{\\"path\\":\\"main.agent\\"}"}}]},'
    b'"finish_reason":"tool_calls"}]}\n\ndata: [DONE]\n\n'
)
# Each group's functions come after those of the groups before it.
GROUPS = (
    (
        "lone/main.agent Go",
        "lone/main.agent Go --display plain -vv --max-turns 9 --max-concurrency 9",
    ),
    (". Go -vv --no-stdin", "main.agent Go --display json"),
    ("lone/reader.agent Go -vv",),
)


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        reply = CALL if body.count(b'"read_file"') == 1 else REPLY
        self.send_response_only(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(reply), reply))


def executed(binary: Path, folder: Path) -> dict[int, int]:
    """The addresses in the binary that the runs come to, each with the first group that does."""
    server = HTTPServer(("127.0.0.1", 0), Model)
    Thread(target=server.serve_forever, daemon=True).start()
    (folder / "main.agent").write_text(
        "---\nmodel: openai:gpt-5\ntoolsets: [file_search]\n---\nHi"
    )
    (folder / "project.json").write_text(
        '{"version": 1, "agent_files": ["main.agent"]}'
    )
    (folder / "lone").mkdir()
    (folder / "lone/main.agent").write_text("---\n\n---\nHi")
    (folder / "lone/reader.agent").write_text("---\ntools: [read_file]\n---\nHi")
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "LLM_DO_MODEL": "openai-chat:mock",
        "OPENAI_API_KEY": "x",
        "OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1",
    }
    addresses: dict[int, int] = {}
    for group, words in ((at, one) for at, runs in enumerate(GROUPS) for one in runs):
        tool = [
            "valgrind",
            "--tool=callgrind",
            "--callgrind-out-file=trace",
            "--dump-instr=yes",
        ]
        command = [
            *tool,
            "--compress-pos=no",
            "--compress-strings=no",
            str(binary),
            "run",
        ]
        subprocess.run(
            command + words.split(),
            cwd=folder,
            env=environment,
            input=b"",
            capture_output=True,
            check=True,
        )
        is_ours = False
        for line in (folder / "trace").read_text().splitlines():
            if line.startswith("ob="):
                is_ours = line.endswith(binary.name)
            elif is_ours and line.startswith("0x"):
                addresses.setdefault(int(line.split()[0], 16), group)
    return addresses


def pattern(file: str, section: str) -> str:
    """Names an input section without the hashes, which change with every build."""
    crate = re.search(r"\.(\w+)\.\w+-cgu", file)
    if section == ".text" and not crate:
        name = re.split(r"[-/(]", file.rstrip(")"))[-1]
        return f"*{name}(.text)"
    name = re.sub(r"(17h[0-9a-f]{16}E)?(\.llvm\.\d+|\.\d+)?$", "", section)
    name = re.sub(r"Cs[0-9A-Za-z]+_|\$\w+\$|[^\w.]", "*", name)
    files = f"*.{crate[1]}.*" if crate else "*"
    return files + "(" + re.sub(r"[*]+", "*", name + "*") + ")"


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        LAYOUT.write_text(HEADER)
        build = ["cargo", "rustc", "--release", "-p", "llm-do", "--bin", "llm-do", "--"]
        subprocess.run([*build, f"-Clink-arg=-Wl,-Map={folder / 'map'}"], check=True)
        row = r"^ *(\w+) +\w+ +[1-9a-f]\w* +\d+ +(\S+):\((\.text\S*)\)$"
        rows = re.findall(row, (folder / "map").read_text(), re.MULTILINE)
        sections = sorted((int(start, 16), file, name) for start, file, name in rows)
        starts = [start for start, _, _ in sections]
        addresses = executed(Path("target/release/llm-do").resolve(), folder)
    used = {
        (group, bisect.bisect_right(starts, address) - 1)
        for address, group in addresses.items()
    }
    ranked = sorted((group, pattern(*sections[at][1:])) for group, at in used)
    body = "".join(f"{line}\n" for line in dict.fromkeys(line for _, line in ranked))
    LAYOUT.write_text(
        f"{HEADER}SECTIONS {{ .text.common : {{\n{body}}} }} INSERT AFTER .text;\n"
    )


if __name__ == "__main__":
    main()
