"""The cases that read datasets."""

import json
import shutil
import statistics
import sys
from functools import partial

from bench import EMBEDDINGS_4GB, Run, execute, int8_table, labelled_embeddings, warm
from report import NAMES, case, duration, memory, speed


def against_readers(b, work, dataset, batch_size, others=()):
    rates = b.epochs(dataset, batch_size, "ours", "sequential", "interleaved", *others)
    work = f"shuffled epoch, {work}, batch {batch_size:,}"
    yield speed(work, rates["ours"], "stock", max(rates["sequential"], rates["interleaved"]))
    for way in others:
        yield speed(work, rates["ours"], way, rates[way])


@case
def epochs(b):
    others = ("from_tensor_slices", "gather", "from_generator", "tfds", "dataset_load")
    int8 = b.dataset("int8", int8_table(b), "--label", "y")
    yield from against_readers(b, "int8 table", int8, 4096, others)
    b.clear()
    yield from against_readers(
        b, "(100, 300)", b.dataset("embeddings", [b.input("embeddings", EMBEDDINGS_4GB)]), 32, others
    )
    b.clear()
    yield from against_readers(b, "mixed table", b.dataset("mixed", [b.input("mixed", 1_000_000)]), 1024, others)


@case
def epochs_against_last_release(b):
    released = b.peer("last_release")
    if not released:
        return
    for work, kind, rows, batch_size, options in (
        ("1M x 192 int8", "int8", 1_000_000, 4096, {}),
        ('1M x 192 int8, `shuffle="rows"`', "int8", 1_000_000, 4096, {"shuffle": "rows"}),
        ("1M x 192 int8, `balance=True`", "int8", 1_000_000, 4096, {"balance": True}),
        ("200,000 x 40 mixed", "mixed", 200_000, 1024, {}),
        ("10,000 x (100, 300)", "embeddings", 10_000, 32, {}),
        ("200,000 ragged tokens", "tokens", 200_000, 32, {}),
        ("50,000 long texts", "long_text", 50_000, 32, {}),
    ):
        if "balance" in options:
            b.convert("data", [b.input(kind, rows), b.input("rare", rows)], "--label", "y", python=released)
        else:
            b.convert("data", [b.input(kind, rows)], python=released)
        epochs = partial(b.script, "repeated_epochs", b.folder / "data", batch_size, 7, json.dumps(options))

        def epoch(python, epochs=epochs):
            warm(*(b.folder / "data").glob("*.tfrecord"))
            return Run(float(epochs(python=python).output), 0)

        runs = b.in_turn(ours=partial(epoch, sys.executable), released=partial(epoch, released))
        rates = [b.scaled(rows) / runs[way].seconds for way in ("ours", "released")]
        yield speed(f"epoch to NumPy, {work}, batch {batch_size:,}", rates[0], "release 1.1.0", rates[1])
        b.clear()

    def take(python):
        source = b.input("int8", 2_000_000)
        return Run(float(b.script("random_access", "ours", source, b.folder / "data", python=python).output), 0)

    runs = b.in_turn(released=partial(take, released), ours=partial(take, sys.executable))
    rates = [1024 / runs[way].seconds for way in ("ours", "released")]
    yield speed("1,024 random rows of 2M x 192 int8", rates[0], "release 1.1.0", rates[1])


@case
def fit(b):
    def run(way, name, sources, batch_size, epochs):
        return b.script("readers", "fit", way, b.dataset(name, sources, "--label", "y"), *sources, batch_size, epochs)

    def against_ram(name, sources, batch_size):
        """Each side has a process for each round, in turn, so that a change in the host's load falls on both."""

        def epoch(way):
            found = run(way, name, sources, batch_size, 1 + b.rounds)
            return Run(statistics.median(json.loads(found.output)), found.peak_mib)

        return b.in_turn(ours=partial(epoch, "ours"), array=partial(epoch, "array"))

    large, small = labelled_embeddings(b, EMBEDDINGS_4GB), labelled_embeddings(b, EMBEDDINGS_4GB // 10)
    alone, runs = run("alone", "fit", large, 32, 1 + b.rounds).peak_mib, against_ram("fit", large, 32)
    ours, array = runs["ours"].peak_mib, runs["array"].peak_mib
    yield memory("peak memory of `fit`, 4 GB", ours, "TensorFlow and the model alone", alone)
    yield memory(
        "peak memory of `fit`, 4 GB",
        ours,
        "a tenth of the rows",
        run("ours", "fit-small", small, 32, 1 + b.rounds).peak_mib,
    )
    yield memory("peak memory of `fit`, 4 GB", ours, "the array passed directly", array)
    b.clear()
    table = against_ram("fit-int8", int8_table(b, 2_000_000), 4096)
    for work, own in (("(100, 300), batch 32", runs), ("2M x 192 int8, batch 4,096", table)):
        seconds = [own[way].seconds for way in ("ours", "array")]
        yield duration(f"an epoch of `fit`, {work}", seconds[0], "the same model fed from RAM", seconds[1])


@case
def other_tables(b):
    for work, kind, rows, batch_size in (
        ("mixed table, 10% missing", "gaps", 1_000_000, 1024),
        ("long text", "long_text", 100_000, 32),
        ("ragged tokens", "tokens", 500_000, 32),
        ("192 unpacked columns", "wide_parquet", 250_000, 1024),
    ):
        source = [b.input(kind, rows)]
        seconds = b.in_turn(ours=partial(b.convert, "scratch", source))["ours"].seconds
        b.check("scratch", source)
        yield duration(f"convert {rows:,} rows, {work}", seconds, NAMES["copy"], b.copy_dataset("scratch"))
        yield from against_readers(b, work, b.folder / "scratch", batch_size, ["one_batch"] * (batch_size == 32))
        if batch_size == 32:
            rates = b.epochs(b.folder / "scratch", 32, "graph_ours", "graph_sequential", "graph_interleaved")
            yield speed(
                f"the same inside a graph, as in `fit`, {work}", rates.pop("graph_ours"), "stock", max(rates.values())
            )
        b.clear()


@case
def samplers(b):
    """The label is 1 in a tenth of the rows."""
    for work, kind, rows, batch_size in (
        ("(100, 300)", "embeddings", EMBEDDINGS_4GB, 32),
        ("int8 table", "int8", 10_000_000, 4096),
    ):
        dataset = b.dataset("data", [b.input(kind, rows), b.input("rare", rows)], "--label", "y")
        rates = b.epochs(dataset, batch_size, "ours", "sequential", "interleaved", "rows", "balance")
        rates |= b.epochs(dataset, batch_size, "cold", "cold_sequential", "cold_rows", "cold_balance", rounds=1)
        stock = max(rates["sequential"], rates["interleaved"])
        yield speed(f"shuffled epoch, {work}, cold page cache", rates["cold"], "stock", rates["cold_sequential"])
        for way, option in (("rows", '`shuffle="rows"`'), ("balance", "`balance=True`")):
            yield speed(f"{option}, {work}", rates[way], "`shuffle=True`", rates["ours"])
            yield speed(f"{option}, {work}", rates[way], "stock", stock)
            yield speed(f"{option}, {work}, cold page cache", rates[f"cold_{way}"], "`shuffle=True`", rates["cold"])
        if kind == "int8":
            yield from loader_memory(b, dataset)
        b.clear()
    dataset = b.dataset("data", [b.input("log_normal", 200_000)])
    shares = [float(b.numpy_epoch("padding", dataset, 32, **own).output) for own in ({"bucket_by": "tokens"}, {})]
    yield ["padding under `bucket_by`, log-normal lengths", f"{shares[0]:.1%}", "without", f"{shares[1]:.1%}", ""]


def loader_memory(b, dataset):
    """Beyond that of an epoch of a few rows."""
    idle = b.numpy_epoch("ours", b.dataset("tiny", [b.input("int8", 200)]), 4096).peak_mib
    for name, options in (("True", {}), ('"rows"', {"shuffle": "rows"}), ("", {"balance": True})):
        peak = b.numpy_epoch("ours", dataset, 4096, memory_mb=256, **options).peak_mib
        work = f"memory of `{f'shuffle={name}' if name else 'balance=True'}, memory_mb=256`, 10M rows"
        yield memory(work, peak - idle)


@case
def foreign_records(b):
    """Stock TensorFlow writes 100,000 rows of the mixed table, and the folder holds ten copies."""
    (folder := b.folder / "foreign").mkdir()
    b.script("writers", "loop", b.scaled(100_000), 1, b.folder / "one", b.input("mixed", 100_000))
    for number in range(10):
        shutil.copy(b.folder / "one", folder / f"part-{number}.tfrecord")
    indexing = execute(sys.executable, "-m", "npy2tfrec", "index", folder)
    size = 16 if b.quick else 1024
    rounds = [
        {way: float(b.numpy_epoch(way, folder, size).output) for way in ("ours", "tfrecord")}
        | b.epochs(folder, size, "sequential", "interleaved", rounds=1)
        for _ in range(b.rounds)
    ]
    rates = {way: statistics.median(own[way] for own in rounds) for way in rounds[0]}
    work = f"`batches` on 1M foreign records of the mixed table (indexed in {indexing.seconds:.1f} s)"
    yield speed(work, rates["ours"], "stock", max(rates["sequential"], rates["interleaved"]))
    yield speed(work, rates["ours"], "the `tfrecord` package", rates["tfrecord"])


@case
def random_rows(b):
    for work, kind, rows in (("2M x 192 int8", "int8", 2_000_000), ("8,000 x (100, 300)", "embeddings", 8_000)):

        def take(way, source=b.input(kind, rows)):  # noqa: B008
            run = b.script("random_access", way, source, b.folder / way, python=b.peer(way) or sys.executable)
            return Run(float(run.output), run.peak_mib)

        ways = ["ours", *filter(b.peer, ("lance", "grain")), "memmap"]
        runs = b.in_turn(**{way: partial(take, way) for way in ways})
        for way in ways[1:]:
            yield speed(f"1,024 random rows of {work}", 1024 / runs["ours"].seconds, way, 1024 / runs[way].seconds)
        b.clear()


@case
def images(b):
    def folder(count, width):
        b.script("photos", "make", path := b.folder / f"photos-{count}-{width}", b.scaled(count), width)
        return path

    def convert(source, *flags):
        return execute(
            sys.executable, "-m", "npy2tfrec", "convert", source, "-o", b.folder / "data", "--overwrite", *flags
        )

    small, large = folder(3000, 500), folder(400, 2000)
    for work, source, flags in (
        ("500 x 375 JPEGs", small, []),
        ("the same after `--resize 224`", small, ["--resize", 224]),
        ("2,000 x 1,500 JPEGs", large, []),
        ("those after `--resize 224`", large, ["--resize", 224]),
    ):
        convert(source, *flags)
        rates = json.loads(b.script("photos", "epochs", source, b.folder / "data", b.rounds).output)
        ours, theirs = (statistics.median(rates[way]) for way in ("ours", "keras"))
        yield speed(f"shuffled epoch at 224 x 224, {work}", ours, "`image_dataset_from_directory`", theirs)
    convert(small)
    rates = json.loads(b.script("photos", "augmented", small, b.folder / "data", b.rounds).output)
    ours, theirs = (statistics.median(rates[way]) for way in ("ours", "torch"))
    work = "shuffled epoch with a random resized crop and flip, 500 x 375 JPEGs"
    yield speed(work, ours, "a DataLoader with Pillow, two workers", theirs)
    convert(large)
    for way, work in (("crop", "cropped"), ("function", "given whole to a function (a batch is 275 MiB)")):
        added_mib = float(b.script("photos", "memory", b.folder / "data", way, 256).output)
        yield memory(f"memory of `memory_mb=256`, 2,000 x 1,500 JPEGs {work}", added_mib)
    few, many = convert(folder(5000, 500)), convert(folder(50_000, 500))
    work = f"peak memory of convert, 50,000 JPEGs (in {many.seconds:.0f} s)"
    yield memory(work, many.peak_mib, "a tenth of the rows", few.peak_mib)


@case
def gil_share(b):
    def photos():
        b.script("photos", "make", path := b.folder / "photos", b.scaled(3000), 500)
        execute(sys.executable, "-m", "npy2tfrec", "convert", path, "-o", b.folder / "data")
        return b.folder / "data"

    def table(*sources):
        return b.dataset("data", [b.input(*source) for source in sources])

    for work, make_dataset, batch_size, options in (
        ("int8 table", partial(table, ("int8", 4_000_000), ("labels", 4_000_000)), 4096, {}),
        ("(100, 300)", partial(table, ("embeddings", 10_000), ("labels", 10_000)), 32, {}),
        ("500 x 375 JPEGs at 224 x 224", photos, 32, {"image_size": [224, 224]}),
        ("mixed table", partial(table, ("mixed", 1_000_000)), 1024, {}),
        ("long text", partial(table, ("long_text", 50_000)), 32, {}),
        ("ragged tokens", partial(table, ("tokens", 500_000)), 32, {}),
    ):
        run = b.script("gil_share", make_dataset(), batch_size, 0.1 if b.quick else 3, json.dumps(options))
        title = f"share of an epoch's CPU time that holds the GIL, {work}, batch {batch_size:,}"
        yield [title, f"{float(run.output):.0%}", "", "", ""]
        b.clear()


@case
def archives(b):
    b.script("photos", "make", folder := b.folder / "photos", b.scaled(20_000), 500)
    execute("tar", "--hard-dereference", "-cf", b.folder / "photos.tar", "-C", b.folder, "photos")
    execute(sys.executable, "-m", "zipfile", "-c", b.folder / "photos.zip", folder)
    warm(b.folder / "photos.tar", b.folder / "photos.zip")

    def convert(name):
        command = ["convert", b.folder / name, "-o", b.folder / f"from-{name}", "--overwrite"]
        return execute(sys.executable, "-m", "npy2tfrec", *command)

    names = ("photos", "photos.zip", "photos.tar")
    runs = b.in_turn(**{name: partial(convert, name) for name in names})
    for name, kind in (("photos.zip", "a deflated zip"), ("photos.tar", "a tar")):
        execute("sh", "-c", 'cat "$1"/*.tfrecord | cksum > "$1.sum"', "sh", b.folder / "from-photos")
        execute(
            "sh",
            "-c",
            'cat "$1"/*.tfrecord | cksum | cmp - "$2.sum"',
            "sh",
            b.folder / f"from-{name}",
            b.folder / "from-photos",
        )
        work = f"convert 20,000 JPEGs from {kind} archive"
        yield duration(work, runs[name].seconds, "from a folder", runs["photos"].seconds)


@case
def peers(b):
    def photos():
        b.script("photos", "make", path := b.folder / "photos", b.scaled(3000), 500)
        return [path]

    for work, sources, batch_size in (
        ("1M x 192 int8", lambda: int8_table(b, 1_000_000), 4096),
        ("200,000 x 40 mixed", lambda: [b.input("mixed", 200_000)], 1024),
        ("10,000 x (100, 300)", lambda: [b.input("embeddings", 10_000)], 32),
        ("200,000 ragged tokens", lambda: [b.input("tokens", 200_000)], 32),
        ("3,000 JPEGs", photos, 32),
    ):
        found, settings = {}, [*((16, 1, 0.1) if b.quick else (batch_size, b.rounds, 1.5)), *sources()]
        for way in ("ours", "rows", *filter(b.peer, ("lance", "huggingface", "grain", "mosaic", "litdata"))):
            run = b.script("peers", way, b.folder / "store", *settings, python=b.peer(way) or sys.executable)
            found[way] = json.loads(run.output)
        ours = found.pop("ours")
        yield from (speed(f"write {work}", ours["write"], way, found[way]["write"]) for way in found if way != "rows")
        for way, own in found.items():
            title = f"epoch to NumPy, {work}, batch {batch_size:,} (shuffle {ours['classes']:.0%})"
            yield speed(title, ours["epoch"], f"{NAMES[way]} (shuffle {own['classes']:.0%})", own["epoch"])
        b.clear()
