import os
import subprocess
import sys


def run(folder, *arguments, typed="", **environment):
    return subprocess.run(
        [sys.executable, "-m", "nextbest", *map(str, arguments)],
        cwd=folder,
        input=typed,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=240,
    )
