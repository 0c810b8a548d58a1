"""Sets up .venv when needed, then runs a task: `python3 tasks.py demo`, `test` or `lint`.

Further arguments go to the task's last command.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
# Each task's extras, and its commands.
TASKS = {
    "demo": ("[onnx]", ["aftercast demo"]),
    "test": ("[dev]", ["pytest --numprocesses auto --maxprocesses 4 --dist worksteal"]),
    "lint": ("[dev]", ["ruff check", "ruff format --check", "lint-imports", "mypy"]),
}


def run(program: str, *arguments: str) -> None:
    if status := subprocess.call([BIN / program, *arguments], cwd=ROOT):
        sys.exit(status)


def install(extras: str) -> None:
    wanted = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = VENV / f"installed{extras}-{hashlib.sha256(wanted).hexdigest()[:12]}"
    if stamp.exists():
        return
    print(f"Installing into {VENV}. This happens once.", file=sys.stderr)
    if not any(BIN.glob("pip*")):
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    pip = "-m pip install --quiet --no-compile --constraint constraints.txt --editable"
    run("python", *pip.split(), f".{extras}")
    stamp.touch()


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Aftercast needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    extras, commands = TASKS[sys.argv[1]]
    install(extras)
    for command in commands:
        run(*command.split(), *(sys.argv[2:] if command == commands[-1] else []))


if __name__ == "__main__":
    main()
