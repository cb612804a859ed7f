"""A command as a tool: JSON arguments on stdin, the result on stdout."""

import json
import subprocess
import sys

path: str = json.load(sys.stdin)["path"]
sys.exit(subprocess.call(["git", "--literal-pathspecs", "diff", "HEAD", "--", path]))
