"""How often do CLearning and RCE reach a goal, from logs whose logger ignored it?

    python benchmarks/mazes.py [--mazes grid point ogbench] [--regularize actor] [--seeds 2]

The ogbench maze needs the `ogbench` package. Each fit adds a line to the results, so a stopped
study resumes.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from results import OUT, add_record, print_table, read_records

import aftercast as ac

ROOMS = """
###########
#....#....#
#.........#
#....#....#
#....#....#
##.#####.##
#....#....#
#....#....#
#.........#
#....#....#
###########
"""
BENDS = """
#####
#...#
###.#
#...#
#.###
#...#
#####
"""
MOVES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
EXAMPLES, TRIALS = 10, 200
# From positions and their goals to actions.
Controller = Callable[[np.ndarray, np.ndarray], np.ndarray]


def places(positions: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(positions.astype(float), ["x", "y"], orient="row")


class Grid:
    """Four moves, logged at random. Positions are in cells, whose centres are whole numbers."""

    episodes, length, limit, tolerance, jitter = 500, 100, 50, 0.1, 0.0

    def __init__(self, layout: str = ROOMS):
        self.walls = np.array([[mark == "#" for mark in row] for row in layout.split()]).T
        self.cells = np.argwhere(~self.walls)

    def free(self, positions: np.ndarray) -> np.ndarray:
        return ~self.walls[*np.rint(positions).astype(int).T]

    def step(self, positions: np.ndarray, actions: np.ndarray) -> np.ndarray:
        moved = positions + MOVES[actions]
        return np.where(self.free(moved)[:, None], moved, positions)

    def around(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return cells + rng.uniform(-self.jitter, self.jitter, cells.shape)

    def anywhere(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.around(rng.choice(self.cells, count), rng)

    def logger(self, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
        return lambda positions: rng.integers(len(MOVES), size=len(positions))

    def log(self, seed: int) -> pl.DataFrame:
        rng, steps = np.random.default_rng(seed), []
        positions, act = self.anywhere(self.episodes, rng), self.logger(rng)
        for step in range(self.length):
            actions, episode = act(positions), np.arange(self.episodes)
            steps.append(places(positions).with_columns(action=actions, episode=episode, step=step))
            positions = self.step(positions, actions)
        return pl.concat(steps)

    def tasks(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Starts, and goals in other cells."""
        pairs = np.array([rng.choice(self.cells, 2, replace=False) for _ in range(TRIALS)])
        return self.around(pairs[:, 0], rng), self.around(pairs[:, 1], rng)

    def success(self, act: Controller, positions: np.ndarray, goals: np.ndarray) -> float:
        trials = len(goals)
        for _ in range(self.limit):
            positions = self.step(positions, act(positions, goals))
            away = np.linalg.norm(positions - goals, axis=1) > self.tolerance
            positions, goals = positions[away], goals[away]
            if not away.any():
                break
        return 1 - len(goals) / trials


class PointMaze(Grid):
    """A point that moves up to a quarter of a cell along each axis, logged at random."""

    episodes, length, limit, tolerance, jitter = 500, 200, 100, 0.4, 0.25

    def __init__(self, layout: str = BENDS):
        super().__init__(layout)

    def step(self, positions: np.ndarray, actions: np.ndarray) -> np.ndarray:
        for axis in np.eye(2):
            moved = positions + 0.25 * axis * actions.clip(-1, 1)
            positions = np.where(self.free(moved)[:, None], moved, positions)
        return positions

    def logger(self, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
        return lambda positions: rng.uniform(-1, 1, positions.shape)


class OGBenchMaze(Grid):
    """`pointmaze-medium-navigate` (Park et al., 2025), in cells of 4 of its units."""

    episodes, length, limit, tolerance, jitter = 1000, 1000, 1000, 0.25, 0.25
    UNIT, RADIUS, SPEED, NOISE = 4.0, 0.7, 0.2, 0.5

    def __init__(self) -> None:
        import gymnasium
        import ogbench  # noqa: F401

        self.world: Any = gymnasium.make("pointmaze-medium-v0").unwrapped
        super().__init__(" ".join("".join(".#"[wall] for wall in r) for r in self.world.maze_map))

    def step(self, positions: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Away from the walls the simulator only adds the action, so it is called beside them."""
        moved = positions + actions.clip(-1, 1) * self.SPEED / self.UNIT
        corners = np.array([*itertools.product((-1, 1), repeat=2)]) * self.RADIUS / self.UNIT
        for row in np.flatnonzero(~np.all([self.free(moved + c) for c in corners], 0)):
            self.world.set_xy((positions[row] - 1) * self.UNIT)
            moved[row] = self.world.step(actions[row].clip(-1, 1))[0] / self.UNIT + 1
        return moved

    def logger(self, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
        """Noisy shortest paths between random cells that are not plain corridor."""
        onward = np.zeros((*self.walls.shape, *self.walls.shape, 2))
        for cell, goal in itertools.product(self.cells, repeat=2):
            centres = ((each - 1) * self.UNIT for each in (cell, goal))
            onward[*cell, *goal] = self.world.get_oracle_subgoal(*centres)[0] / self.UNIT + 1
        exits = np.array([self.free(self.cells + move) for move in MOVES])
        ends = self.cells[(exits[0] != exits[1]) | (exits[2] != exits[3]) | (exits[0] == exits[2])]
        goals = self.around(rng.choice(ends, self.episodes), rng)

        def act(positions: np.ndarray) -> np.ndarray:
            done = np.linalg.norm(positions - goals, axis=1) <= self.tolerance
            goals[done] = self.around(rng.choice(ends, done.sum()), rng)
            way = onward[*np.rint([*positions.T, *goals.T]).astype(int)] - positions
            way /= np.linalg.norm(way, axis=1, keepdims=True) + 1e-6
            return (way + rng.normal(0, self.NOISE, way.shape)).clip(-1, 1)

        return act

    def tasks(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The benchmark's five, 20 times each."""
        pairs = np.array([(t["init_ij"], t["goal_ij"]) for t in self.world.task_infos] * 20)
        return self.around(pairs[:, 0, ::-1], rng), self.around(pairs[:, 1, ::-1], rng)


MAZES = {"grid": Grid, "point": PointMaze, "ogbench": OGBenchMaze}


def read(frame: pl.DataFrame) -> ac.Logs:
    return ac.read_logs(frame, observe=["x", "y"], time="step", ends="timeout")


def by_goals(maze: Grid, logs: ac.Logs, options: dict[str, Any], **settings: Any) -> dict[str, Any]:
    policy, cost = timed_fit(logs, ac.CLearning(goal=["x", "y"], **settings), options)

    def act(positions: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return policy.act(places(positions), goal=places(goals))

    return {"success": maze.success(act, *maze.tasks(np.random.default_rng(0)))} | cost


def by_examples(
    maze: Grid, logs: ac.Logs, options: dict[str, Any], **settings: Any
) -> dict[str, Any]:
    """Success is the last cell, and trials start in all the others."""
    rng, goal = np.random.default_rng(0), maze.cells[-1:]
    examples = places(maze.around(goal.repeat(EXAMPLES, 0), rng))
    policy, cost = timed_fit(logs, ac.RCE(examples=examples, **settings), options)
    starts = maze.around(np.resize(maze.cells[:-1], (TRIALS, 2)), rng)
    success = maze.success(lambda at, _: policy.act(places(at)), starts, goal.repeat(TRIALS, 0))
    return {"success": success} | cost


def timed_fit(logs: ac.Logs, learner: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    began = time.process_time()
    run = ac.fit(logs, learner, evaluate=False, **options)
    return run.policy, {"steps": run.steps, "seconds": time.process_time() - began}


LEARNERS = {"CLearning": by_goals, "RCE": by_examples}


def logs_of(name: str, maze: Grid) -> ac.Logs:
    if not (path := OUT / f"maze-{name}.parquet").exists():
        maze.log(seed=0).write_parquet(path, mkdir=True)
    return read(pl.read_parquet(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mazes", nargs="+", choices=MAZES, default=[*MAZES])
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=[*LEARNERS])
    parser.add_argument("--regularize", nargs="+", default=["actor", "critic", "none"])
    parser.add_argument("--seeds", type=int, default=1)
    args, path = parser.parse_args(), OUT / "mazes.jsonl"
    for name in args.mazes:
        maze = MAZES[name]()
        logs = logs_of(name, maze)
        for learner, regularize, seed in itertools.product(
            args.learners, args.regularize, range(args.seeds)
        ):
            case = {"maze": name, "learner": learner, "regularize": regularize, "seed": seed}
            if not any(case.items() <= record.items() for record in read_records(path)):
                found = LEARNERS[learner](maze, logs, {"seed": seed}, regularize=regularize)
                add_record(path, case | found)
    print("Seconds are the processor's, over all threads, and include compiling.\n")
    print_table(read_records(path))


if __name__ == "__main__":
    main()
