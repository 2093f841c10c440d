"""The cases that write datasets."""

import statistics
import sys
from functools import partial

from bench import EMBEDDINGS_4GB, Run, execute, int8_table, remove, warm
from report import case, duration, memory, speed


def against_copy(b, work, source):
    runs = b.in_turn(copy=partial(b.copy, source, "output"), ours=partial(b.convert, "output", [source]))
    b.check("output", [source])
    b.clear()
    return duration(work, runs["ours"].seconds, "`cp` + `sync`", runs["copy"].seconds)


def against_writers(b, work, name, sources, rows, flags, **baselines):
    """`baselines` gives each way's rows, fewer for the slow ones."""
    baselines = {way: own_rows for way, own_rows in baselines.items() if way != "tfx_bsl" or b.peer(way)}
    others = {way: partial(b.writer, way, own_rows, name, sources) for way, own_rows in baselines.items()}
    in_turn = {way: run for way, run in others.items() if way not in ("tfds", "dataset_save")}
    runs = b.in_turn(ours=partial(b.convert, name, sources, *flags), **in_turn)
    # The others repeat within one process, which saves importing TensorFlow each time.
    runs |= {way: run(b.rounds) for way, run in others.items() if way not in runs}
    b.check(name, sources)
    for way, own_rows in baselines.items():
        yield speed(work, b.scaled(rows) / runs["ours"].seconds, way, b.scaled(own_rows) / runs[way].seconds)
    if "gzip" not in flags:
        yield speed(work, b.scaled(rows) / runs["ours"].seconds, "copy", b.scaled(rows) / b.copy_dataset(name))


@case
def convert_embeddings(b):
    for rows, size in ((51_182, "6.1 GB"), (EMBEDDINGS_4GB, "4 GB")):
        yield against_copy(b, f"convert {size} of (100, 300) float32", b.input("embeddings", rows))


@case
def convert_int8(b):
    baselines = {"loop": 100_000, "tfx_bsl": 1_000_000, "tfds": 25_000, "dataset_save": 2_000_000}
    yield from against_writers(
        b, "convert 10M x 192 int8", "int8", int8_table(b), 10_000_000, ["--label", "y"], **baselines
    )


@case
def convert_mixed(b):
    baselines = {"loop": 8_000, "tfx_bsl": 150_000, "tfds": 2_500, "dataset_save": 300_000}
    yield from against_writers(
        b, "convert 1M x 40 mixed Parquet", "mixed", [b.input("mixed", 1_000_000)], 1_000_000, [], **baselines
    )


@case
def start_up(b):
    source = b.input("labels", 10)

    def median_of_many(run):
        return Run(statistics.median(run().seconds for _ in range(1 + 2 * b.rounds)), 0)

    runs = b.in_turn(
        ours=partial(median_of_many, partial(b.convert, "output", [source])),
        imports=partial(median_of_many, partial(execute, sys.executable, "-c", "import numpy, pyarrow")),
    )
    yield duration("convert ten rows", runs["ours"].seconds, "importing NumPy and pyarrow", runs["imports"].seconds)


@case
def convert_csv(b):
    source, pack = [b.input("wide_csv", 1_000_000)], ["--label", "RESULT", "--pack", "x"]
    runs = b.in_turn(
        int8=partial(b.convert, "csv", source, *pack, "--dtype", "x=int8"),
        int64=partial(b.convert, "csv64", source, *pack),
        arrow=partial(b.writer, "read_csv", 0, "csv", source),
    )
    b.check("csv", source), b.check("csv64", source)
    for dtype in ("int8", "int64"):
        work = f"convert a 1M x 193 CSV, packed as {dtype}"
        yield duration(work, runs[dtype].seconds, "Arrow's `read_csv` alone", runs["arrow"].seconds)


@case
def against_last_release(b):
    python = b.peer("last_release")
    if not python:
        return
    split = ["--split", "train=0.8,val=0.2"]
    for work, make_sources, flags in (
        ("ten rows", lambda: [b.input("labels", 10)], []),
        ("10M x 192 int8", lambda: int8_table(b), ["--label", "y"]),
        ("10M x 192 int8, with a split", lambda: int8_table(b), ["--label", "y", *split]),
        ("4 GB of (100, 300) float32", lambda: [b.input("embeddings", EMBEDDINGS_4GB)], []),
        ("1M x 40 mixed Parquet, with a split", lambda: [b.input("mixed", 1_000_000)], split),
        ("a 1M x 193 CSV, packed", lambda: [b.input("wide_csv", 1_000_000)], ["--label", "RESULT", "--pack", "x"]),
    ):
        convert = partial(b.convert, "output", make_sources(), *flags)
        runs = b.in_turn(ours=convert, released=partial(convert, python=python))
        b.clear()
        yield duration(f"convert {work}", runs["ours"].seconds, "release 1.1.0", runs["released"].seconds)


@case
def convert_memory(b):
    pack = ["--label", "RESULT", "--pack", "x", "--dtype", "x=int8"]
    for work, kind, rows, flags in (
        ("6.1 GB of NPY", "embeddings", 51_182, []),
        ("1M x 193 CSV", "wide_csv", 1_000_000, pack),
        ("5M x 40 Parquet", "mixed", 5_000_000, []),
    ):
        small, large = (b.convert("scratch", [b.input(kind, n)], *flags).peak_mib for n in (rows // 10, rows))
        yield memory(f"peak memory of convert, {work}", large, "a tenth of the rows", small)
        b.clear()
    shuffled = b.convert("scratch", [b.input("embeddings", EMBEDDINGS_4GB)], "--shuffle")
    yield memory(f"peak memory of `--shuffle`, 4 GB (in {shuffled.seconds:.0f} s)", shuffled.peak_mib)


@case
def streaming(b):
    def runs(rows):
        npy, hdf5 = b.input("embeddings", rows), b.folder / "x.h5"
        b.script("streams", "to_hdf5", hdf5, npy)

        def checked(run):
            found = run()
            b.check("output", [npy])
            return found

        ways = {
            "NPY": partial(b.convert, "output", [npy]),
            "`write_batch`": partial(b.stream, "write_batch", "output", npy),
            "a generator of rows": partial(b.stream, "generator", "output", npy),
            "contiguous HDF5": partial(b.convert, "output", [hdf5]),
        }
        found = b.in_turn(**{way: partial(checked, run) for way, run in ways.items()})
        b.clear()
        return found

    small, large = runs(EMBEDDINGS_4GB // 10), runs(EMBEDDINGS_4GB)
    npy = large.pop("NPY")
    for way, run in large.items():
        work = f"4 GB of (100, 300) float32 from {way}"
        yield duration(work, run.seconds, "`convert` from NPY", npy.seconds)
        yield memory(work, run.peak_mib, "a tenth of the rows", small[way].peak_mib)
    source, rows, loop_rows = b.input("mixed", 200_000), 200_000, 8_000

    def write():
        return Run(float(b.stream("write", "rows", source).output), 0)

    found = b.in_turn(ours=write, loop=partial(b.writer, "loop", loop_rows, "rows", [source]))
    b.check("rows", [source])
    rates = b.scaled(rows) / found["ours"].seconds, b.scaled(loop_rows) / found["loop"].seconds
    yield speed("`write` of single rows, mixed table", rates[0], "loop", rates[1])


@case
def science(b):
    formats = {"Zarr": "x.zarr", "NetCDF 4": "x.nc4", "NetCDF 3": "x.nc"}

    def peaks(rows):
        npy = b.input("embeddings", rows)
        found = {}
        for format, name in formats.items():
            source = b.folder / name
            b.script("science_inputs", npy, source)
            output = b.folder / "output"
            found[format] = execute(sys.executable, "-m", "npy2tfrec", "convert", source, "-o", output).peak_mib
            b.check("output", [npy])
            remove(source)
            remove(output)
        b.clear()
        return found

    small, large = peaks(EMBEDDINGS_4GB // 10), peaks(EMBEDDINGS_4GB)
    for format, peak_mib in large.items():
        yield memory(f"peak memory of convert, 4 GB of {format}", peak_mib, "a tenth of the rows", small[format])


WINDOWS = """
import sys, npy2tfrec
horizon = int(sys.argv[2])
windows = npy2tfrec.batches(sys.argv[1], window=2, horizon=horizon, memory_mb=16, shuffle=True)
assert sum(len(y) for _, y in windows) == npy2tfrec.read_manifest(sys.argv[1]).splits["train"].rows - horizon - 1
"""


@case
def awkward_memory(b):
    split = ["--split", "train=0.8,val=0.2"]
    for kind, cells in (
        ("skewed", "4,000 equal texts"),
        ("skewed_distinct", "4,000 distinct texts"),
        ("skewed_lists", "300 lists"),
    ):
        run = b.convert("scratch", source := [b.input(kind, 200_000)], "--memory-mb", "64")
        b.check("scratch", source)
        yield memory(f"convert Parquet: 200,000 cells of 1 byte, then {cells} of 200 KB", run.peak_mib)
    run = b.convert("scratch", [b.input("many_columns", 3000)], *split)
    yield memory("convert a CSV of 5,000 integer columns by 3,000 rows, two splits", run.peak_mib)
    run = execute(
        sys.executable, "-c", "import sys, npy2tfrec; npy2tfrec.read_manifest(sys.argv[1])", b.folder / "scratch"
    )
    yield memory("open its manifest", run.peak_mib)
    b.clear()
    dataset = b.dataset("series", [b.input("series", 100_000), b.input("labels", 100_000)], "--label", "y")
    run = execute(sys.executable, "-c", WINDOWS, dataset, b.scaled(50_000))
    yield memory("an epoch of `window=2, horizon=50_000, memory_mb=16`, rows of 4 KB", run.peak_mib)
    b.clear()
    small, large = (
        b.convert("scratch", [b.input("int8", rows), b.input("classes", rows)], *split, "--stratify", "y").peak_mib
        for rows in (1_000_000, 10_000_000)
    )
    yield memory("convert 10M rows, stratified by 50,000 classes", large, "a tenth of the rows", small)
    command = ["-m", "npy2tfrec", "convert", b.input("too_many_columns", 200_000_000 if b.quick else 1_000_000)]
    run = execute(sys.executable, *command, "-o", b.folder / "refused", status=1)
    yield memory(f"refuse a CSV of a million columns (in {run.seconds:.1f} s)", run.peak_mib)


@case
def gzip_and_verify(b):
    source, rows = [b.input("mixed", 1_000_000)], 1_000_000
    [row] = against_writers(
        b, "convert the mixed table, gzip", "gzip", source, rows, ["--compression", "gzip"], gzip_writer=10_000
    )
    row[2] = "`TFRecordWriter` with GZIP alone"
    yield row
    dataset = b.dataset("embeddings", [b.input("embeddings", EMBEDDINGS_4GB)])
    tiny = b.dataset("tiny", [b.input("labels", 10)])
    runs = b.in_turn(
        warming=partial(warm, *dataset.glob("*.tfrecord*")),
        cat=partial(warm, *dataset.glob("*.tfrecord*")),
        ours=partial(execute, sys.executable, "-m", "npy2tfrec", "verify", dataset),
        start=partial(execute, sys.executable, "-m", "npy2tfrec", "verify", tiny),
    )
    yield duration(
        "verify 4 GB", runs["ours"].seconds, "`cat` plus our start-up", runs["cat"].seconds + runs["start"].seconds
    )


@case
def convert_fortran(b):
    yield against_copy(b, "convert 2 GB in Fortran order", b.input("fortran", EMBEDDINGS_4GB // 2))
