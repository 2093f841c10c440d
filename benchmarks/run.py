"""Makes the inputs, runs npy2tfrec and its baselines in turn, checks the outputs, and prints Markdown tables.

A full run needs Linux, 16 GiB of memory and 15 GB of disk. docs/benchmarks.md explains the method.
"""

import argparse
import tempfile
from pathlib import Path

import comparing  # noqa: F401
import converting  # noqa: F401
import growth  # noqa: F401
import in_place  # noqa: F401
import loading  # noqa: F401
import storage  # noqa: F401
from bench import Bench
from report import CASES
from results import HEADER, as_line, read_results, write_results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument(
        "--quick", action="store_true", help="tiny inputs and one round: finds breakage, measures nothing"
    )
    parser.add_argument("--folder", type=Path, help="a folder on the disk to measure; default: the temporary one")
    parser.add_argument("--peers", type=Path, help="the folder that install-peers filled; without it they are left out")
    parser.add_argument("--results", type=Path, metavar="FILE.md", help="replace the tables of these cases there")
    parser.add_argument("--chart", metavar="FILE.png", help="draw the headline comparisons")
    arguments = parser.parse_args()
    results = read_results(arguments.results) if arguments.results else {}
    print(HEADER, end="")
    for name in arguments.cases or CASES:
        rows = run_case(name, arguments)
        if rows:
            results[name] = rows
        if arguments.results:
            write_results(arguments.results, {name: results[name] for name in CASES if name in results})
    if arguments.chart:
        from chart import draw

        draw(results, arguments.chart)


def run_case(name, arguments):
    rows = []
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        for row in CASES[name](Bench(Path(folder).resolve(), arguments.quick, arguments.peers)):
            print(as_line(row), flush=True)
            rows.append(row)
    return rows


if __name__ == "__main__":
    main()
