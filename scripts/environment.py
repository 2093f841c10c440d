"""For the scripts beside it. $VENV is the environment, by default .venv, and is made if it is absent."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run(extras, *arguments):
    """Install the package with those extras, run the environment's Python in the checkout, and exit as it does."""
    folder = Path(os.environ.get("VENV", ROOT / ".venv")).resolve()
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    if not programs.exists():
        subprocess.run([os.environ.get("PYTHON", sys.executable), "-m", "venv", folder], check=True)
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    print(f"Installing npy2tfrec[{extras}] into {folder}", file=sys.stderr)
    for own in (["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", f".[{extras}]"], arguments):
        if status := subprocess.call([programs / "python", *own], cwd=ROOT, env=environment):
            sys.exit(status)
