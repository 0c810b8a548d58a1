"""`aftercast reproduce`."""

import sys
from pathlib import Path

from aftercast.errors import InputError


def reproduce(figure: str, *, out: Path, seed: int = 0) -> None:
    """Redraw the tabular figures of the paper on one-step RL and critic regularisation.

    Parameters
    ----------
    figure
        2, 3, 4, 5, 8, 9 or all.
    out
        The folder for figure-N.png and figure-N.json.
    seed
        Chooses the datasets.
    """
    from aftercast import studies

    known = {str(number): [number] for number in studies.FIGURES} | {"all": [*studies.FIGURES]}
    if figure not in known:
        reason = (
            f"Figure {figure} needs neural learners on continuous control, and is not available."
            if figure in ("6", "7")
            else f"There is no figure {figure!r} to reproduce."
        )
        raise InputError(f"{reason} Choose from {', '.join(known)}.")
    if seed < 0:
        raise InputError(f"--seed must not be negative, but is {seed}.")
    for number in known[figure]:
        try:
            result = studies.reproduce(number, out, seed)
        except OSError as error:
            raise InputError(f"Cannot write to {out}: {error.strerror}. Change --out.") from error
        print(f"Figure {number}: {result['summary']}.", flush=True)
        if not result["converged"]:
            print(f"Figure {number}: a solver did not converge.", file=sys.stderr)
    print(f"Wrote the pictures and their numbers to {out}.", file=sys.stderr)
