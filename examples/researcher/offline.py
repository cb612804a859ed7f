"""Runs the researcher against a pretend web: site/, served on loopback.

Usage: python3 offline.py [LLM_DO [FLAG...]]
"""

import os
import subprocess
import sys
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


here = Path(__file__).parent
server = HTTPServer(("127.0.0.1", 0), partial(Quiet, directory=str(here / "site")))
Thread(target=server.serve_forever, daemon=True).start()
os.environ["SEARXNG_URL"] = f"http://127.0.0.1:{server.server_port}"

llm_do, *flags = sys.argv[1:] or ["llm-do"]
command = [llm_do, "run", str(here / "offline.json"), "-m", "script:offline.yaml"]
sys.exit(subprocess.call(command + flags))
