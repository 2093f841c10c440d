"""The file of results: a Markdown table for each case. A run replaces the tables of the cases that it has run."""

import re

INTRODUCTION = """\
# Benchmark results

`benchmarks/run.py` writes this file. [Benchmarks](../docs/benchmarks.md) has the machine, the method and a summary.
"""
HEADER = "| Work | npy2tfrec | Baseline | Its figure | Ours against it |\n|---|--:|---|--:|--:|\n"


def as_line(row):
    return f"| {' | '.join(row)} |"


def read_results(path):
    """Return the rows of each case. A row is a list of five texts."""
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    tables = re.findall(rf"^## (\w+)\n\n{re.escape(HEADER)}((?:\|.*\n)*)", text, re.MULTILINE)
    return {name: [line[2:-2].split(" | ") for line in table.splitlines()] for name, table in tables}


def write_results(path, rows_by_case):
    tables = [
        f"\n## {name}\n\n{HEADER}" + "".join(f"{as_line(row)}\n" for row in rows) for name, rows in rows_by_case.items()
    ]
    path.write_text(INTRODUCTION + "".join(tables), encoding="utf-8")
