"""Results kept between runs, and their tables."""

import json
from pathlib import Path
from typing import Any

OUT = Path(__file__).parent / "out"
Record = dict[str, Any]


def read_records(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def add_record(path: Path, record: Record) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab", buffering=0) as file:  # one write, so that shards never interleave
        file.write(json.dumps(record).encode() + b"\n")


def kept(path: Path, measure: Any, **case: Any) -> Record:
    """`measure(**case)`, unless the file holds its result already."""
    record = next((record for record in read_records(path) if record["case"] == case), None)
    if record is None:
        add_record(path, record := {"case": case} | measure(**case))
    return record


def print_table(rows: list[Record]) -> None:
    """Markdown, headed by the rows' keys."""

    def cell(value: Any) -> str:
        return "–" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

    if rows:
        names = list(dict.fromkeys(name for row in rows for name in row))
        for line in (names, ["---"] * len(names), *(map(row.get, names) for row in rows)):
            print("|", " | ".join(map(cell, line)), "|")
        print(flush=True)
