"""Finds and installs the virtual environments of the compared tools, which are not dependencies of adequa."""

import os
import subprocess
import sys
from pathlib import Path

PEARMUT, CROWD_KIT = "pearmut", "crowd-kit"
ENVIRONMENTS_DIRECTORY = Path(__file__).with_name(".environments")

# The arguments of each `pip install`. Most of crowd-kit's dependencies are not needed by the two methods.
_PINNED = {
    PEARMUT: [["pearmut==1.1.6"]],
    CROWD_KIT: [["--no-deps", "crowd-kit==1.4.2"], ["pandas==3.1.2", "attrs==26.2.0", "tqdm==4.70.2"]],
}
NAMES = tuple(_PINNED)


def get_variable_name(peer: str) -> str:
    return f"ADEQUA_{peer.upper().replace('-', '_')}"


def find_python(peer: str, directory: Path | None) -> Path | None:
    """Return the peer's Python from `directory`, its environment variable or `install_peers`, or None."""
    environment = directory or os.environ.get(get_variable_name(peer))
    python = Path(environment or ENVIRONMENTS_DIRECTORY / peer).absolute() / "bin" / "python"
    return python if environment or python.exists() else None


def install_peers(python: str) -> None:
    for peer, steps in _PINNED.items():
        subprocess.run([python, "-m", "venv", "--clear", ENVIRONMENTS_DIRECTORY / peer], check=True)
        for arguments in steps:
            pip = [ENVIRONMENTS_DIRECTORY / peer / "bin" / "python", "-m", "pip", "install", "--quiet"]
            subprocess.run([*pip, *arguments], check=True, stdout=sys.stderr)


def describe_version(peer: str, python: Path) -> str:
    script = f"import importlib.metadata as m, platform as p; print(m.version({peer!r}), p.python_version())"
    return "{} {} on Python {}".format(
        peer, *subprocess.check_output([python, "-c", script], text=True).split()
    )
