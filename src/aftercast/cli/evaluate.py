"""`aftercast evaluate`."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import aftercast
from aftercast.cli.flags import JsonFlag, RoleFlags, for_another_file, open_logs
from aftercast.cli.requirement import RequireFlag, check_verdict
from aftercast.errors import InputError
from aftercast.logs import Logs, Roles, read_logs
from aftercast.stores.store import is_store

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
        A file, a folder, a glob, a Minari id or a store. Episodes that trained are left out.
    without
        Remembered roles that these logs lack, such as propensity.
    baseline
        Another run to compare with, instead of the logged decisions.
    discount
        By default, the run's.
    """
    policy = aftercast.load_policy(run)
    if is_store(logs):
        if without:
            raise InputError("A store keeps the roles that it was converted with. Drop --without.")
        read = open_logs(logs, roles)
    else:
        read = _read_like(run, policy.roles, logs, roles, without)
    evaluation = aftercast.evaluate(
        policy,
        read,
        discount=discount,
        baseline=aftercast.load_policy(baseline) if baseline else None,
    )
    print(json.dumps(evaluation.to_dict(), indent=2) if as_json else evaluation)
    check_verdict(evaluation.verdict, require)


def _read_like(
    run: Path, remembered: Roles, source: str, flags: Roles | None, without: tuple[str, ...]
) -> Logs:
    options = for_another_file(remembered, flags).to_dict()
    for role in without:
        options.pop(role.replace("-", "_"), None)
    logs = read_logs(source, **options)
    unstated = flags is None or flags.propensity is None
    if unstated and logs.propensity is not None and not isinstance(logs.roles.propensity, str):
        fitted_on = json.loads((run / "training.json").read_bytes())["logs"]
        if logs.summary() != fitted_on:
            print(_OTHER_TRIAL, file=sys.stderr)
            return replace(logs, propensity=None)
    return logs
