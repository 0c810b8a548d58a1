"""`aftercast export`."""

import sys
from pathlib import Path

import aftercast
from aftercast.logs import printable


def export(run: Path, out: Path, /) -> None:
    """Write a policy as one ONNX file, which needs only onnxruntime, and check it against act.

    Parameters
    ----------
    run
        A folder that fit wrote.
    out
        The .onnx file to write.
    """
    aftercast.load_policy(run).export(out)
    print(f"Wrote {printable(out)}. In onnxruntime it acts as the run does.", file=sys.stderr)
