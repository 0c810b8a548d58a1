"""`--require`: a verdict that a pipeline can stop on."""

import sys
from typing import Annotated, Literal

from cyclopts import Parameter

UNMET = 3

RequireFlag = Annotated[
    Literal["better"] | None, Parameter(help=f"Exit with status {UNMET} on any other verdict.")
]


def check_verdict(verdict: str, required: str | None) -> None:
    """Call it last, so that the results are written whatever they say."""
    if required is not None and verdict != required:
        print(f'The verdict is "{verdict}", and --require asks for "{required}".', file=sys.stderr)
        raise SystemExit(UNMET)
