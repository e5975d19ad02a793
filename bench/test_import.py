"""The time that `import cudrv` adds to `import numpy`."""

import os
import statistics
import subprocess
import sys

SCRIPT = """
import time
start = time.perf_counter()
import {module}
print(time.perf_counter() - start, "libcuda." in open("/proc/self/maps").read())
"""


def test_import(report, tmp_path):
    # Both are read as bytecode, as they are once pip has installed them.
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(tmp_path), "PYTHONDONTWRITEBYTECODE": ""}

    def once(module):
        command = [sys.executable, "-c", SCRIPT.format(module=module)]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        seconds, loaded = result.stdout.split()
        assert loaded == "False"
        return 1000 * float(seconds)

    def measure():
        once("cudrv")
        rounds = [(once("numpy"), once("cudrv")) for _ in range(21)]
        numpy, ours = map(statistics.median, zip(*rounds, strict=True))
        return {"import numpy": f"{numpy:.1f} ms", "import cudrv": f"{ours:.1f} ms"}, ours - numpy <= 60

    report("import, in a new process; no driver is loaded", "at most 60 ms more than NumPy", measure)
