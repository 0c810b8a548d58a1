"""The `aftercast` command. Each subcommand is imported only when it is called."""

import gc
import sys
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError

from aftercast.errors import DivergenceError, InputError

_COMMANDS = {
    "demo": ("demo", "Learn to restock a shop from its logs, and check against the truth."),
    "inspect": ("inspect", "Check logs, and say what was understood and what will hurt."),
    "fit": ("fit", "Learn a policy from logs, and say whether it is better."),
    "act": ("act", "Write a policy's action for each row of a table."),
    "evaluate": ("evaluate", "Judge a saved policy on other logs."),
    "export": ("export", "Write a policy as one ONNX file, which needs only onnxruntime."),
    "convert": ("convert", "Turn logs that are larger than memory into a store to train from."),
    "collect": ("gym", "Write logs of a Gymnasium environment."),
    "rollout": ("gym", "Measure a policy's true return in a Gymnasium environment."),
    "reproduce": ("reproduce", "Redraw the figures of the paper on one-step RL."),
}

app = App(
    name="aftercast",
    help="A better policy from logs of past decisions, and an honest verdict on it.",
    version=lambda: version("aftercast"),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for order, (name, (module, summary)) in enumerate(_COMMANDS.items()):
    app.command(f"aftercast.cli.{module}:{name}", name=name, help=summary, sort_key=order)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        app(arguments, exit_on_error=False)
    except CycloptsError:
        return 2  # cyclopts has said why
    except KeyboardInterrupt as interrupt:
        _explain("Interrupted.", interrupt)
        return 130
    except (InputError, DivergenceError, OSError) as error:
        _explain(f"Error: {error}", error)
        return 2 if isinstance(error, InputError) else 1
    return 0


def run() -> int:
    """`main`, as a process of its own, which can spare itself most collections of garbage.

    Imports and tracing make many objects that last. Sweeping them, above all at exit, takes a
    sixth of a short fit.
    """
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    return status


def _explain(message: str, error: BaseException) -> None:
    print(message, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
