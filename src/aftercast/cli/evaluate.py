"""`aftercast evaluate`."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import aftercast
from aftercast.cli.flags import JsonFlag, RoleFlags, for_another_file
from aftercast.cli.requirement import RequireFlag, check_verdict
from aftercast.logs import read_logs

_OTHER_TRIAL = (
    "Note: the run's propensity was a number that described its own trial, so it is not used here. "
    "If these logs were randomised too, add --propensity."
)


def evaluate(
    run: Path,
    logs: str,
    /,
    *,
    roles: RoleFlags = None,
    without: Annotated[tuple[str, ...], Parameter(consume_multiple=True, negative="")] = (),
    baseline: Path | None = None,
    discount: float | None = None,
    require: RequireFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Judge a saved policy on other logs, read with the roles that its run remembers.

    Parameters
    ----------
    run
        A folder that fit wrote.
    logs
        A file, a folder, a glob or a Minari id. Episodes that trained the policy are left out.
    without
        Remembered roles that these logs lack, such as propensity.
    baseline
        Another run to compare with, instead of the logged decisions.
    discount
        By default, the run's.
    """
    policy = aftercast.load_policy(run)
    options = for_another_file(policy.roles, roles).to_dict()
    for role in without:
        options.pop(role.replace("-", "_"), None)
    read = read_logs(logs, **options)
    remembered = roles is None or roles.propensity is None
    if remembered and read.propensity is not None and not isinstance(read.roles.propensity, str):
        fitted_on = json.loads((run / "training.json").read_bytes())["logs"]
        if read.summary() != fitted_on:
            print(_OTHER_TRIAL, file=sys.stderr)
            read = replace(read, propensity=None)
    evaluation = aftercast.evaluate(
        policy,
        read,
        discount=discount,
        baseline=aftercast.load_policy(baseline) if baseline else None,
    )
    print(json.dumps(evaluation.to_dict(), indent=2) if as_json else evaluation)
    check_verdict(evaluation.verdict, require)
