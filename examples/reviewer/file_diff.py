"""A command as a tool: JSON arguments on stdin, the result on stdout."""

import json
import subprocess
import sys

path: str = json.load(sys.stdin)["path"]
command = ["git", "--literal-pathspecs", "diff", "HEAD", "--", path]
diff = subprocess.check_output(command)
if not diff:
    sys.exit(f"{path} has no changes")
sys.stdout.buffer.write(diff)
