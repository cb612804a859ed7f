"""A pretend test suite, slow enough to watch. What goes to stderr is shown as progress."""

import sys
import time

PARTS = ["parser", "storage", "export", "resume", "search", "migration", "http", "cli"]

for part in PARTS:
    time.sleep(0.45)
    print(f"test {part} ... ok", file=sys.stderr, flush=True)
print(f"{len(PARTS)} passed")
