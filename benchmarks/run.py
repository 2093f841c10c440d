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
from bench import Bench
from report import CASES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument(
        "--quick", action="store_true", help="tiny inputs and one round: finds breakage, measures nothing"
    )
    parser.add_argument("--folder", type=Path, help="a folder on the disk to measure; default: the temporary one")
    parser.add_argument("--peers", type=Path, help="the folder that install-peers filled; without it they are left out")
    parser.add_argument("--chart", metavar="FILE.png", help="draw the headline comparisons")
    arguments = parser.parse_args()
    rows = []
    print("| Work | npy2tfrec | Baseline | Its figure | Ours against it |\n|---|--:|---|--:|--:|")
    for name in arguments.cases or CASES:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            for row in CASES[name](Bench(Path(folder).resolve(), arguments.quick, arguments.peers)):
                work = "" if rows and rows[-1]["cells"][0] == row["cells"][0] else row["cells"][0]
                print(f"| {' | '.join([work, *row['cells'][1:]])} |", flush=True)
                rows.append(row)
    if arguments.chart:
        from chart import draw

        draw(rows, arguments.chart)


if __name__ == "__main__":
    main()
