"""One process of two: `python -m training.in_a_group HOST:PORT NUMBER` prints what it found."""

import json
import sys

import jax
import pytest
from samples import doses, one_step
from training import victims

import aftercast as ac
from aftercast.training import loop

address, number = sys.argv[1], int(sys.argv[2])
hardware = ac.Hardware(coordinator=address, processes=2, process=number)
calls, advance, found = [], loop.advance, {}
loop.advance = lambda *arguments: calls.append(arguments) or advance(*arguments)
victims.checkpoint_every_chunk(setattr)


def fit(**options):
    options = {"steps": 60, "evaluate": False, "out": f"host-{number}/run"} | options
    run = ac.fit(one_step(doses(600)), ac.CRR(hidden=(8,)), hardware=hardware, **options)
    return run.policy.act(doses(50)).tolist()


with pytest.raises(ZeroDivisionError):
    fit(callback=lambda record: 1 / (record["step"] - 40))
calls.clear()
found["resumed"] = fit(resume=True)
found["resumed at"], found["devices"] = calls[0][4][0], calls[0][-1].size
with jax.default_matmul_precision(loop.training_precision()):
    program = advance.lower(*calls[0]).compile().as_text()
found["divided"] = "all-reduce" in program and "[64,8]" in program
found["finished"], found["unbroken"] = fit(resume=True), fit(out=None)
for name, options in ("disagreement", {"seed": number}), ("refusal", {}):
    with pytest.raises(ac.InputError) as refused:
        fit(**options)
    found[name] = str(refused.value)
print(json.dumps(found))
