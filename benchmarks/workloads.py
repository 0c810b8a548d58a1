"""What `speed.py` times: each feature as a command, as a Python program and as a peer's task.

In their texts, {logs} is the input and {run} a run folder that was fitted to other such logs.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from results import Record

STEPS = 200  # so that these time all that surrounds the updates, which `updates.py` times
LEARNERS = {
    "bc": "BC",
    "crr": "CRR",
    "onestep": "OneStep",
    "iql": "IQL",
    "rebrac": "ReBRAC",
    "cql": "CQL",
    "classifier": "ClassifierAC",
    "tabular": "Tabular",
    "clearning": "CLearning",
    "rce": "RCE",
}
ACTIONS = ("discrete", "continuous", "mixed")
OBSERVATIONS = ("numbers", "categories", "images", "history")
# Between them, each kind of action and each kind of observation.
SOME_PAIRS = (
    ("continuous", "numbers"),
    ("discrete", "categories"),
    ("discrete", "images"),
    ("mixed", "history"),
)
SOLVERS = {
    "q_values": "mdp, logger",
    "q_learning": "mdp",
    "one_step": "mdp, logger",
    "cql": "mdp, logger, penalty=1",
    "crr": "mdp, logger",
    "classifier_actor_critic": "mdp, logger, 'critic'",
}
READ = "ac.read_logs('{logs}')"


class Workload(NamedTuple):
    group: str
    name: str
    command: str | None
    program: str | None
    logs: str | None = None  # the input's name, with {rows} for its size
    rows: int = 0  # of the small input; the large one has ten times as many
    request: Record | None = None  # for peers


def starting() -> Iterator[Workload]:
    yield Workload("start", "`--help`; `import aftercast`", "--help", "pass")
    yield Workload("start", "`demo`", "demo", None)


def reading() -> Iterator[Workload]:
    for suffix in (".csv", ".parquet", ".jsonl", ".xlsx", ".npz", ".hdf5", "-v0"):
        name, logs = suffix if "." in suffix else "Minari", "discrete-numbers-{rows}" + suffix
        request = {"task": "read"} if suffix == ".hdf5" else None
        rows = 2000 if suffix == ".xlsx" else 20_000
        yield Workload("read", name, "inspect {logs}", READ + ".summary()", logs, rows, request)
    command, program = "convert {logs} --out store", "ac.convert('{logs}', 'store')"
    yield Workload("read", "`convert`", command, program, "discrete-numbers-{rows}.parquet", 20_000)


def learning(all_pairs: bool) -> Iterator[Workload]:
    for learner in LEARNERS:
        pairs = list(product(ACTIONS, OBSERVATIONS)) if all_pairs else SOME_PAIRS
        if learner == "rebrac":
            pairs = [("continuous", observation) for observation in OBSERVATIONS]
        if learner == "tabular":
            pairs = [("discrete", "categories")]
        for action, observation in pairs:
            if learner != "rce":
                yield _short_fit(learner, action, observation)
            elif observation != "history" or not all_pairs:  # examples have no past
                yield _short_fit(learner, action, observation.replace("history", "numbers"))


def _short_fit(learner: str, action: str, observation: str) -> Workload:
    flags, settings, roles = f"--learner {learner} --steps {STEPS} --no-evaluate", [], ""
    if action == "mixed":
        flags, roles = flags + " --action choice amount", ", action=['choice', 'amount']"
    if observation == "history":
        flags, settings = flags + " --history 4", ["history=4"]
    if learner == "clearning":
        flags, settings = flags + " --goal obs_0", [*settings, "goal='obs_0'"]
    if learner == "rce":
        flags, settings = flags + " --examples {examples}", ["examples=dict(np.load('{examples}'))"]
    plain = (action, observation) == ("continuous", "numbers") and learner != "clearning"
    return Workload(
        "learn",
        f"{LEARNERS[learner]}, {action}, {observation}",
        "fit {logs} --out run " + flags,
        f"import numpy as np; ac.fit(ac.read_logs('{{logs}}'{roles}), "
        f"ac.{LEARNERS[learner]}({', '.join(settings)}), steps={STEPS}, evaluate=False, out='run')",
        f"{action}-{observation}-{{rows}}" + (".hdf5" if plain and learner != "rce" else ".npz"),
        3000,
        {"task": "fit", "learner": LEARNERS[learner], "steps": STEPS} if plain else None,
    )


def using() -> Iterator[Workload]:
    policy, numbers = "ac.load_policy('{run}')", "discrete-numbers-{rows}.parquet"
    crr = "fit {logs} --out run --learner crr"
    fit, seeds = f"({READ}, ac.CRR(), out='run'", " ".join(map(str, range(8)))
    table = {
        "CRR alone": (crr + " --no-evaluate", f"ac.fit{fit}, evaluate=False)"),
        "CRR, eight seeds together": (
            f"{crr} --no-evaluate --seeds {seeds}",
            f"ac.fit_seeds{fit}, evaluate=False, seeds=range(8))",
        ),
        "CRR, verdict and report": (crr, f"ac.fit{fit})"),
        "`Auto`, verdict and report": ("fit {logs} --out run", f"ac.fit({READ}, out='run')"),
        "`evaluate`": ("evaluate {run} {logs}", f"ac.evaluate({policy}, {READ})"),
        "`act`": (
            "act {run} {logs} --out actions.csv",
            f"import polars as pl; {policy}.act(pl.read_parquet('{{logs}}'))",
        ),
    }
    for name, (command, program) in table.items():
        yield Workload("use", name, command, program, numbers, 10_000)
    yield Workload("use", "`export`", "export {run} policy.onnx", policy + ".export('policy.onnx')")


def solving() -> Iterator[Workload]:
    world = (
        "import numpy as np; rng = np.random.default_rng({seed}); "
        "mdp = ac.tabular.gridworld(rng.random((20, {rows} // 20))); "
        "logger = rng.dirichlet(np.ones(mdp.shape[1]), mdp.shape[0]); "
    )
    for solver, arguments in SOLVERS.items():
        program = f"{world}ac.tabular.{solver}({arguments})"
        yield Workload("solve", f"`{solver}`", None, program, None, 400)
    yield Workload("solve", "`reproduce 2`", "reproduce 2 --out figures", None)


def workloads(all_pairs: bool) -> list[Workload]:
    return [*starting(), *reading(), *learning(all_pairs), *using(), *solving()]
