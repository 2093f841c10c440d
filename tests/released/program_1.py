"""A program written against the first release, commit 4d74fe1. It uses all of that release's public interface.

names_1.json, results_1.json and datasets_1/ are never edited, and this file only by an upgrade step that the changelog
lists. If a later release disagrees with them, that release is wrong. A new release adds its own, as program_2.py.

Run as a script, it writes results_1.json and datasets_1/, each only if it is absent.

Each scenario runs in an empty folder and returns JSON. A later release may add keys to a dict, so whatever must not
grow is a list. Floats are compared with a tolerance, so whatever must be exact is a digest. Wording, run ids, the tags
in file names, absolute paths and gzip bytes are not promised, and are left out.
"""

import gzip
import hashlib
import json
import logging
import math
import os
import pickle
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import npy2tfrec
from npy2tfrec import batches, convert, export, read_manifest, verify

HERE = Path(__file__).resolve().parent
RESULTS, NAMES, DATASETS = HERE / "results_1.json", HERE / "names_1.json", HERE / "datasets_1"

SCENARIOS = {}
NEED_TENSORFLOW = set()
SHARES = {"train": 0.75, "val": 0.25}
KINDS = np.array(["cat", "dog", "eel"])


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def tensorflow_scenario(function):
    NEED_TENSORFLOW.add(function.__name__)
    return scenario(function)


def reading_scenario(function):
    """Runs twice: with `batches` as its `read`, and with `load`."""
    SCENARIOS[f"{function.__name__}_by_batches"] = lambda: function(npy2tfrec.batches)
    SCENARIOS[f"{function.__name__}_by_load"] = lambda: function(npy2tfrec.load)
    NEED_TENSORFLOW.add(f"{function.__name__}_by_load")
    return function


# Inputs


def mixed(n, salt=1):
    """Numbers from 0 to 1008 that look irregular. NumPy's generators may change their streams."""
    return (n * n * salt + n * 7919 + n // 1009 + salt) % 1009


def array(*shape, dtype="float32"):
    return mixed(np.arange(math.prod(shape), dtype="int64")).reshape(shape).astype(dtype)


def table(start, stop):
    n = np.arange(start, stop, dtype="int64")
    return pa.table({"n": n, "size": mixed(n, 3) / 8, "kind": KINDS[mixed(n, 5) % 7 // 3]})


def lists(lengths):
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype("int32")
    return pa.ListArray.from_arrays(offsets, mixed(np.arange(offsets[-1], dtype="int64")) % 50)


def write_csv(path, rows):
    """Python spells the cells, since a library's spelling may change and parts are cut by the length of the text."""
    cells = [["" if value is None else str(value) for value in column.to_pylist()] for column in rows.columns]
    text = "\n".join([",".join(rows.column_names), *map(",".join, zip(*cells, strict=True)), ""]).encode()
    Path(path).write_bytes(gzip.compress(text, 1) if path.endswith(".gz") else text)
    return path


def write_parquet(path, rows, **options):
    pq.write_table(rows, path, **options)
    return path


def write_npy(path, values):
    Path(path).parent.mkdir(exist_ok=True)
    np.save(path, values)
    return path


def write_text(path, text, encoding="utf-8"):
    Path(path).write_bytes(text.encode(encoding))
    return path


def pets(start=0, stop=24):
    """A table with an id, text, gaps in each type, and a text label."""
    n = np.arange(start, stop, dtype="int64")
    return pa.table(
        {
            "name": [f"pet{i}" for i in n],
            "home": pa.array(np.array(["flat", "farm"])[mixed(n) % 2], mask=n % 11 == 5),
            "kg": pa.array(mixed(n, 3) / 8, mask=n % 7 == 3),
            "years": pa.array(mixed(n, 2) % 15, mask=n % 9 == 4),
            "legs": mixed(n, 7) % 5,
            "kind": KINDS[mixed(n, 5) % 7 // 3],
        }
    )


def pets_dataset():
    source = write_csv("pets.csv", pets())
    return convert(source, "pets", label="kind", id="name", split=SHARES, stratify="kind")


def damage_a_shard(manifest, split):
    path = Path(manifest.shard_paths(split)[-1])
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


# Results


def digest(data):
    return hashlib.sha256(data if isinstance(data, bytes) else json.dumps(data).encode()).hexdigest()[:16]


def short(values):
    return values if len(values) <= 64 else f"{len(values)} items: {digest(values)}"


def kind_of(value):
    return type(value).__name__


def plain(value, computed=False):
    """A batch: its structure, dtypes and shapes, and its values. Computed floats are spelt out, for the tolerance."""
    if isinstance(value, dict):
        return ["dict", *([name, plain(item, computed)] for name, item in sorted(value.items()))]
    if isinstance(value, tuple):
        return ["tuple", *(plain(item, computed) for item in value)]
    if hasattr(value, "nested_row_splits"):
        return ["ragged", plain(value.flat_values), *(short(s.numpy().tolist()) for s in value.nested_row_splits)]
    value = value if isinstance(value, np.ndarray) else value.numpy()
    head = f"{value.dtype.name}{list(value.shape)}"
    if value.dtype == object:
        items = value.ravel().tolist()
        if all(isinstance(item, bytes) for item in items):
            return f"{head} {digest(b'|'.join(items))}"
        return f"{head} {digest([plain(item) for item in items])}"
    if value.dtype.kind == "f":
        if computed:
            return [head, [float(f"{item:.8g}") if math.isfinite(item) else str(item) for item in value.flat]]
        value = np.where(np.isnan(value), value.dtype.type("nan"), value)  # A NaN's bits vary by processor.
    return f"{head} {digest(value.tobytes())}"


def spec(value):
    if isinstance(value, dict):
        return ["dict", *([name, spec(item)] for name, item in sorted(value.items()))]
    if isinstance(value, tuple):
        return ["tuple", *map(spec, value)]
    return f"{kind_of(value)} {value.dtype.name}{value.shape.as_list()}"


def epoch(reader, computed=False):
    """One pass over a `Batches` or a `tf.data.Dataset`."""
    found = [plain(batch, computed) for batch in reader]
    result = {"len": len(reader), "batches": len(found), "first": found[0]}
    result["rest"] = found[1:] if computed else digest(found[1:])
    if hasattr(reader, "element_spec"):
        result["spec"] = spec(reader.element_spec)
    return result


def order(reader):
    """One pass over a single feature of whole numbers."""
    found = [np.asarray(batch).tolist() for batch in reader]
    rows = [row for batch in found for row in batch]
    return {"len": len(reader), "sizes": digest(list(map(len, found))), "first": rows[:6], "rows": short(rows)}


def rows_by_split(manifest):
    return [[name, order(batches(manifest, name, features="n", label=False))["rows"]] for name in manifest.splits]


def condensed(statistics):
    """Long lists of numbers give way to their ends and their sum, which still allow a tolerance."""

    def brief(key, value):
        if not isinstance(value, list) or len(value) <= 8:
            return value
        if key in ("counts", "vocabulary"):
            return digest(value)
        return [len(value), value[0], value[-1], sum(item or 0 for item in value)]

    return {name: {key: brief(key, value) for key, value in own.items()} for name, own in statistics.items()}


def promised_sources(sources):
    return [{**source, "path": kind_of(source["path"])} if "path" in source else source for source in sources]


def promised(document):
    """What is promised of a manifest as JSON. Of the other keys only the type is kept."""

    def shard(one):
        unpromised = ("path",) if one["compression"] == "none" else ("path", "bytes", "crc32c")
        return {**one, "blocks": digest(one["blocks"]), **{key: kind_of(one[key]) for key in unpromised}}

    def run(one):
        types = {key: kind_of(one[key]) for key in ("id", "notes", "interleaved")}
        return {**one, **types, "sources": promised_sources(one["sources"][:2])}

    document = json.loads(json.dumps(document))
    splits = [
        [name, {**own, "shards": list(map(shard, own["shards"])), "statistics": condensed(own["statistics"])}]
        for name, own in document["splits"].items()
    ]
    types = {key: kind_of(document[key]) for key in ("path", "warnings") if key in document}
    changed = {"splits": splits, "training": condensed(document["training"]), "runs": list(map(run, document["runs"]))}
    # A later release may write a later format.
    return {**document, **types, **changed, "format_version": kind_of(document["format_version"])}


def whole(manifest):
    """A dataset's manifest, and every value in it."""
    names = [feature.name for feature in manifest.features]
    values = [
        [split, epoch(batches(manifest, split, features=names, label=False, batch_size=4096, missing="nan"))]
        for split in manifest.splits
    ]
    return {"manifest": promised(manifest.to_json()), "values": values}


ERRORS = (
    npy2tfrec.Npy2TfrecError,
    npy2tfrec.UsageError,
    npy2tfrec.SourceError,
    npy2tfrec.DatasetError,
    npy2tfrec.StorageError,
    npy2tfrec.MissingDependencyError,
)


def refusal(call):
    """Which of the released classes catch the error. A later release may raise a subclass."""
    try:
        call()
    except npy2tfrec.Npy2TfrecError as error:
        caught = {kind.__name__: True for kind in ERRORS if isinstance(error, kind)}
        return {**caught, "problem": bool(error.problem) and error.problem in str(error), "hint": kind_of(error.hint)}
    return "accepted"


def cli(line, **environment):
    command = [sys.executable, "-m", "npy2tfrec", *shlex.split(line)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | environment, timeout=120)


def printed(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def outcome(done):
    return {"status": done.returncode, "stdout": bool(done.stdout)}


def silence(done):
    return [done.returncode, done.stdout, done.stderr]


# Converting


@scenario
def package():
    return {
        "version": kind_of(npy2tfrec.__version__),
        "all": dict.fromkeys(npy2tfrec.__all__, True),
        "ours": [issubclass(kind, npy2tfrec.Npy2TfrecError) for kind in ERRORS],
        "built_in": [
            issubclass(npy2tfrec.Npy2TfrecError, Exception),
            issubclass(npy2tfrec.UsageError, ValueError),
            issubclass(npy2tfrec.MissingDependencyError, ImportError),
        ],
    }


@scenario
def numpy_types():
    names = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64 complex64 complex128"
    sources = {name: (array(6) % 100).astype(name) for name in names.split()}
    sources |= {
        "cube": array(6, 2, 2, dtype=">i2"),
        "text": np.array(["a", "", "é", "bc", "a", "z"]),
        "binary": np.array([b"a", b"\xff", b"", b"bc", b"a", b"z"]),
        "day": array(6, dtype="int64").astype("datetime64[D]"),
        "wait": array(6, dtype="int64").astype("timedelta64[ms]"),
    }
    return whole(convert({name: write_npy(f"{name}.npy", values) for name, values in sources.items()}, "out"))


@scenario
def parquet_types():
    rows = pa.table(
        {
            "tokens": lists([2, 0, 3, 1]),
            "nested": [[[1, 2], [3]], [[4]], [[5], [6, 7, 8]], [[9]]],
            "words": [["a", "b"], ["c"], ["d"], ["e", "f", "g"]],
            "vector": pa.FixedSizeListArray.from_arrays(array(8), 2),
            "point": [{"x": i, "y": i / 4} for i in range(4)],
            "colour": pa.array(["red", "blue", "red", None]).dictionary_encode(),
            "when": pa.array([0, 10**9, 10**12, 5], pa.timestamp("us", "Europe/Paris")),
            "price": pa.array(["1.25", "2.50", "0.00", "-3.75"]).cast(pa.decimal128(6, 2)),
            "count": pa.array([1, None, 3, 4], pa.int16()),
        }
    )
    return whole(convert(write_parquet("t.parquet", rows), "out"))


@scenario
def csv_types():
    text = (
        "whole,real,flag,day,when,clock,code,word\n"
        '12,0.5,true,2024-01-31,2024-01-31T10:00:00+01:00,10:30,007,"a, ""b"""\n'
        "+5,1e-3,FALSE,2024-02-01,2024-02-01T11:00:00+01:00,11:45,010,NA\n"
        "NA,,false,2024-02-29,2024-02-02T12:00:00+01:00,23:59,123,\n"
    )
    return whole(convert(write_text("t.csv", text), "out"))


@scenario
def kinds_of_source():
    mapped = np.load(write_npy("x.npy", array(5, 2)), mmap_mode="r")
    records = np.array([(1, 0.5), (2, 1.5)], dtype=[("a", "int16"), ("b", "float32")])
    np.savez("z.npz", x_train=array(4, 2), y_train=np.arange(4), x_test=array(2, 2), y_test=np.arange(2))
    return {
        "default_output": [whole(convert("x.npy")), Path("x_tfrecords/manifest.json").is_file()],
        "path_objects": whole(convert(sources=Path("x.npy"), output=Path("a"))),
        "array": whole(convert(array(5, 2), "b")),
        "memmap": whole(convert({"x": mapped}, "c")),
        "frame": whole(convert(pd.DataFrame({"a": [1, 2], "b": ["u", "v"]}), "d")),
        "arrow": whole(convert(table(0, 5), "e")),
        "structured": whole(convert(write_npy("s.npy", records), "f")),
        "npz_with_splits": whole(convert("z.npz", "g", label="y")),
    }


@scenario
def combined_sources():
    for number in (1, 2, 10):
        write_npy(f"parts/part{number}.npy", array(number, 2) + number)
        write_npy(f"vol/{number}.npy", array(number, 2))
        write_npy(f"seg/{number}_mask.npy", array(2, dtype="uint8"))
        Path(f"hive/year={2000 + number}").mkdir(parents=True)
        write_parquet(f"hive/year={2000 + number}/data.parquet", table(number, number + 1))
    jan, feb = write_csv("jan.csv", table(0, 10)), write_parquet("feb.parquet", table(10, 14))
    return {
        "folder": whole(convert("parts", "a")),
        "glob": whole(convert("x=parts/*.npy", "b")),
        "one_name": whole(convert(["x=parts/part10.npy", "x=parts/part1.npy"], "c")),
        "end_to_end": whole(convert([jan, feb], "d")),
        "side_by_side": whole(convert(["x=parts/part10.npy", jan], "e")),
        "by_id": whole(convert({"image": "vol/{id}.npy", "mask": "seg/{id}_mask.npy"}, "f", label="mask")),
        "hive": whole(convert("hive", "g")),
    }


@scenario
def column_options():
    source = write_csv("pets.csv", pets())
    numbers = {"a": np.arange(4), "b": np.arange(4) / 4, "c": np.ones(4)}
    hot = np.eye(4, dtype="float32")[[0, 2, 3, 1, 1], :3]
    return {
        "select": whole(convert(source, "a", select="k*,name", label=["kind"], id=["name"])),
        "drop": whole(convert(source, "b", drop=["home", "years"], label=["kind", "legs"], float32=True)),
        "dicts": whole(convert(source, "c", pack={"x": ["kg", "years"]}, dtype={"x": "float32", "legs": "int8"})),
        "text": whole(convert(source, "d", select=["kg", "legs"], pack="x=legs,kg", dtype="x=float16")),
        "pack_all": whole(convert(numbers, "e", label="c", pack="x")),
        "one_hot": whole(convert({"y": hot}, "f", one_hot="y")),
    }


ODD_TABLE = "exported today\nday;price;town\n01/02/24;1,5;Orléans\n03/04/24;-;Nîmes\n7;8\n05/06/24;1.234,5;Paris\n"
BARE_TABLE = '1|"a|2.5\n2|b"|3.5\n'


@scenario
def csv_options():
    odd, bare = write_text("odd.dat", ODD_TABLE, "cp1252"), write_text("bare.txt", BARE_TABLE)
    found = convert(
        odd,
        "a",
        format="csv",
        delimiter=";",
        header=True,
        quoting=True,
        skip_rows=1,
        encoding="cp1252",
        decimal=",",
        null="-",
        date_format="%d/%m/%y",
        on_error="skip",
    )
    return {
        "odd": whole(found),
        "rejects": rejects("a"),
        "bare": whole(convert(bare, "b", delimiter="|", header=False, quoting=False, on_error="fail")),
        "tab": whole(convert(write_text("t.txt", "a\tb\n1\tx y\n"), "c", delimiter="tab", null=["x y", "z"])),
        "spaces": whole(convert(write_text("s.txt", "a  b\n1   2.5\n"), "d", delimiter="whitespace", decimal=".")),
    }


def rejects(folder):
    lines = map(json.loads, Path(folder, "rejects.jsonl").read_text("utf-8").splitlines())
    return [{**line, "reason": kind_of(line["reason"])} for line in lines]


def group_keys(n):
    """Twelve groups, in each type of key."""
    group = n % 12
    return {
        "integer": group * 37 - 100,
        "text": np.array([f"patient-{i}" for i in group]),
        "timestamp": (1_700_000_000 + group * 86_461).astype("datetime64[s]").astype("datetime64[us]"),
        "fraction": (group * 13 + 1) / 10,
    }


@scenario
def splits():
    n = np.arange(61, dtype="int64")
    rows, three = table(0, 61), "train=0.6,val=0.25,test=0.15"
    named = rows.append_column("set", pa.array(np.array(["train", "val", "train", "test"])[mixed(n) % 4]))
    found = {
        "one_name": convert(rows, "a", split="test"),
        "random": convert(rows, "b", split=SHARES),
        "seeded": convert(rows, "c", split=three, seed=11),
        "stratified": convert(rows, "d", split=three, stratify="kind", seed=3),
        "by_number": convert({"n": n, "y": mixed(n) % 4}, "e", split=SHARES, stratify="y"),
        "ordered": convert(rows, "f", split=three, ordered=True),
        "column": convert(named, "g", split_column="set"),
        "shuffled": convert(rows, "h", shuffle=True),
        "shuffled_splits": convert(rows, "i", split=SHARES, shuffle=True, seed=5),
    }
    for name, keys in group_keys(n).items():
        grouped = pa.table({"n": n, "key": keys})
        found[f"{name}_groups"] = convert(grouped, name, split=SHARES, group="key")
        source = write_csv(f"{name}.csv", grouped)
        found[f"{name}_groups_in_csv"] = convert(source, split={"train": 0.5, "val": 0.5}, group="key", seed=2)
    return {name: rows_by_split(manifest) for name, manifest in found.items()}


@scenario
def output_options():
    rows = write_parquet("t.parquet", table(0, 3000))
    zipped = convert(rows, "b", compression="gzip")
    return {
        "shards": whole(convert(rows, "a", shard_mb=0.1, compression="none", workers=2, memory_mb=16)),
        "gzip": [whole(zipped), order(batches(zipped, features="n", shuffle=True, seed=1, memory_mb=1))],
        "no_stats": whole(convert(rows, "c", stats=False)),
        "resumed_from_nothing": rows_by_split(convert(rows, "d", resume=True)),
        "resumed_when_complete": [rows_by_split(again := convert(rows, "d", resume=True)), len(again.runs)],
        "exists": refusal(lambda: convert(table(0, 4), "d")),
        "overwritten": whole(convert(table(0, 4), "d", overwrite=True)),
    }


@scenario
def append_and_like():
    manifest = pets_dataset()
    new = write_csv("new.csv", pets(40, 46).drop_columns("kind"))
    like = convert(new, "new", like="pets")

    def appended(source, split):
        grown = convert(source, "pets", append=True, split=split)
        del grown.training["name"]["vocabulary"][len(manifest.training["name"]["vocabulary"]) :]
        return whole(grown)

    return {
        "like": [whole(like), epoch(batches(like, encode=True), computed=True)],
        "like_a_manifest": list(convert(new, "again", like=manifest).splits),
        "rows": appended(write_csv("more.csv", pets(24, 32)), "train"),
        "split": appended(write_csv("last.csv", pets(32, 40)), "test"),
    }


@scenario
def notes_are_logged():
    records, logger = [], logging.getLogger("npy2tfrec")
    handler, level = logging.Handler(), logger.level
    handler.emit = records.append
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        convert(write_text("t.csv", "a,a\n1,2\n"), "out")
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    return {record.levelname: True for record in records}


# Inputs of three parts or more. Where parts are cut decides the blocks, and so the order for a seed.


def fingerprint(manifest):
    found = []
    for name, split in manifest.splits.items():
        shuffled = batches(manifest, name, label=False, batch_size=2048, shuffle=True, seed=7, memory_mb=8)
        shards = [[shard.rows, shard.crc32c] for shard in split.shards]
        statistics = condensed(split.statistics)
        found.append([name, {"shards": shards, "shuffled": epoch(shuffled), "statistics": statistics}])
    return found


def verbose_table(rows):
    """Every record holds the names, so long ones fill a part with few rows."""
    n = np.arange(rows, dtype="int64")
    remarks = np.array(["", "ok", "seen twice", "to be looked at again"])[mixed(n, 2) % 4]
    return table(0, rows).append_column("remark_" + "x" * 200, pa.array(remarks, mask=remarks == ""))


def nested_table(rows):
    """Few distinct values, so that the size of a row does not depend on how a Parquet writer lays out its pages."""
    n = np.arange(rows, dtype="int64")
    texts = np.array(["word " * (100 + 20 * i) for i in range(9)], object)[mixed(n, 4) % 9]
    return table(0, rows).append_column("text", pa.array(texts)).append_column("tokens", lists(mixed(n) % 120 + 1))


@scenario
def parts_of_one_npy():
    return fingerprint(convert(write_npy("x.npy", array(17_001, 250)), "out", shard_mb=5))


@scenario
def parts_of_a_fortran_npy():
    return fingerprint(convert(write_npy("x.npy", np.asfortranarray(array(14_003, 20, 15))), "out"))


@scenario
def parts_of_two_npys():
    sources = {"x": write_npy("x.npy", array(21_001, 200)), "y": write_npy("y.npy", array(21_001, 110))}
    return fingerprint(convert(sources, "out", label="y", split=SHARES))


@scenario
def parts_of_an_npy_beside_a_csv():
    sources = [write_npy("x.npy", array(36_001, 70)), write_csv("t.csv", verbose_table(36_001))]
    return fingerprint(convert(sources, "out", label="kind"))


@scenario
def parts_of_an_npy_beside_parquet():
    rows = write_parquet("t.parquet", nested_table(8_001), row_group_size=3_000)
    return fingerprint(convert([write_npy("x.npy", array(8_001, 350)), rows], "out"))


@scenario
def parts_of_a_csv_split_at_random():
    return fingerprint(convert(write_csv("t.csv", verbose_table(60_001)), "out", split=SHARES, seed=4))


@scenario
def parts_of_a_stratified_csv():
    source = write_csv("t.csv", verbose_table(60_001))
    return fingerprint(convert(source, "out", label="kind", split=SHARES, stratify="kind"))


@scenario
def parts_of_a_gzipped_csv():
    return fingerprint(convert(write_csv("t.csv.gz", verbose_table(60_001)), "out"))


@scenario
def parts_of_a_wide_csv():
    cells = [",".join(map(str, row)) for row in array(211, 100, dtype="int64").tolist()]
    lines = [",".join(["n", *(f"v{i}" for i in range(100))]), *(f"{n},{cells[n % 211]}" for n in range(44_001))]
    source = write_text("t.csv", "\n".join(lines) + "\n")
    return fingerprint(convert(source, "out", label="n", pack="x", dtype="x=float32"))


@scenario
def parts_of_parquet():
    # The first row groups are over a part each, and the last is a small one.
    return fingerprint(convert(write_parquet("t.parquet", nested_table(15_001), row_group_size=7_000), "out"))


@scenario
def parts_of_parquet_with_small_groups():
    return fingerprint(convert(write_parquet("t.parquet", nested_table(9_001), row_group_size=400), "out"))


@scenario
def parts_of_an_npz():
    np.savez("z.npz", x=array(17_001, 250), n=np.arange(17_001, dtype="int64"))
    return fingerprint(convert("z.npz", "out"))


@scenario
def parts_of_many_small_files():
    values = array(200, 250)
    for number in range(100):
        write_npy(f"parts/part{number}.npy", values[: 60 + mixed(number) % 120] + number)
    return fingerprint(convert("x=parts", "out"))


@scenario
def parts_of_files_paired_by_id():
    image, mask = array(50, 100), array(30, 100, dtype="uint8")
    for number in range(470):
        write_npy(f"vol/{number}.npy", image + number)
        write_npy(f"seg/{number}_mask.npy", mask)
    return fingerprint(convert(["image=vol/{id}.npy", "mask=seg/{id}_mask.npy"], "out", label="mask"))


@scenario
def parts_of_an_array_in_memory():
    return fingerprint(convert({"x": array(17_001, 250), "n": np.arange(17_001, dtype="int64")}, "out"))


@scenario
def parts_of_a_dataframe():
    frame = verbose_table(60_001).to_pandas()
    # Whether pandas holds text as objects by default depends on its version.
    return fingerprint(convert(frame.astype(dict.fromkeys(frame.columns[2:], object)), "out"))


@scenario
def parts_shuffled_on_disk():
    return fingerprint(convert(write_npy("x.npy", array(23_001, 250)), "out", shuffle=True, seed=9, split=SHARES))


@scenario
def cluster():
    import distributed

    write_npy("x.npy", array(17_001, 250))
    write_csv("t.csv", table(0, 40))
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address=None,
            # Their health servers listen even without a dashboard.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        address = local.scheduler_address
        return {
            "client": fingerprint(convert("x.npy", "a", scheduler=client, split=SHARES, shard_mb=2)),
            "address": rows_by_split(convert("t.csv", "b", scheduler=address, split=SHARES)),
            "flag": promised(printed(cli(f"convert t.csv -o c --json --scheduler {address}")))["splits"],
        }


# Reading


@reading_scenario
def orders(read):
    n = np.arange(5003, dtype="int64")
    convert({"n": n, "x": array(5003, 40)}, "out", split={"train": 0.9, "val": 0.1}, shard_mb=0.3)
    seeded = partial(read, "out", features="n", shuffle=True, seed=7, batch_size=200)
    twice, resumed = seeded(), read("out", features="n", shuffle=True, seed=7, batch_size=200, epoch=2, start_batch=9)
    unseeded = np.concatenate([np.asarray(batch) for batch in read("out", "val", features="n", shuffle=True)])
    return {
        "stored": order(read(path="out", split="val", features="n")),
        "whole_batches": order(read("out", features="n", batch_size=1000, drop_remainder=True)),
        "epochs": [order(twice), order(twice)],
        "later_epoch": order(seeded(epoch=5)),
        "other_seed": order(seeded(seed=0)),
        "resumed": [order(resumed), order(resumed)],
        "stored_resumed": order(read("out", features="n", batch_size=500, start_batch=3)),
        "little_memory": order(read("out", features="n", shuffle=True, seed=7, batch_size=200, memory_mb=1)),
        "ranks": [order(read("out", features="n", batch_size=500, rank=r, world_size=3)) for r in range(3)],
        "seeded_ranks": [order(seeded(rank=r, world_size=3, memory_mb=1, epoch=1, start_batch=2)) for r in range(3)],
        "unseeded": short(sorted(unseeded.tolist())),
    }


@reading_scenario
def structures(read):
    columns = {"a": array(10, 2), "b": array(10, dtype="int16"), "y": np.arange(10) % 2, "z": array(10), "n": array(10)}
    convert(columns, "one", label="y", id="n", drop="z")
    convert(columns, "two", label=["y", "z"], select=["a", "y", "z"], split="test")
    return {
        "default": epoch(read("one", batch_size=4)),
        "two_labels": epoch(read("two/manifest.json")),
        "name": epoch(read(read_manifest("one"), features="a")),
        "tuple": epoch(read(Path("one"), features=["b", "n", "a"])),
        "as_dict": epoch(read("one", features="a", as_dict=True)),
        "no_label": epoch(read("one", label=False)),
        "other_label": epoch(read("one", label="b")),
        "one_of_the_labels": epoch(read("two", label="z")),
        "labels": epoch(read("two", label=["z", "y"])),
    }


@reading_scenario
def gaps_and_scaling(read):
    pets_dataset()
    convert("pets.csv", "packed", select="kg,years", pack="x")
    return {
        "nan": epoch(read("pets", missing="nan")),
        "mask": epoch(read("pets", missing="mask")),
        "mask_of_a_pack": epoch(read("packed", missing="mask")),
        "values": epoch(read("pets", missing={"kg": 0, "years": -1, "home": "none"})),
        "mean": epoch(read("pets", "val", features=["kg", "years"], missing="mean"), computed=True),
        "normalize": epoch(read("pets", "val", missing="mean", normalize=True), computed=True),
        "encode": epoch(read("pets", encode=True), computed=True),
    }


def ragged_dataset():
    hot = np.eye(4, dtype="float32")[[0, 2, 3, 1, 1], :3]
    rows = pa.table({"tokens": lists([3, 1, 0, 2, 4]), "count": pa.array([1, None, 3, 4, 5])})
    return convert({"rows": rows, "y": hot}, "ragged", label="y", one_hot="y")


@reading_scenario
def ragged_and_one_hot(read):
    ragged_dataset()
    return {
        "default": epoch(read("ragged", batch_size=3, missing="nan")),
        "padded": epoch(read("ragged", batch_size=3, pad=True, missing="nan")),
        "class_ids": epoch(read("ragged", features="count", one_hot=False, missing="nan", allow="class-ids")),
    }


@reading_scenario
def windows(read):
    def series(start, stop):
        n = np.arange(start, stop, dtype="int64")
        return {"n": n, "heat": mixed(n, 2) / 4, "demand": mixed(n, 3) / 8}

    convert(series(0, 4000), "cut", label="demand", id="n", split=SHARES, ordered=True)
    convert(series(0, 7), "grown", label="demand", id="n")
    convert(series(7, 12), "grown", append=True)
    convert(series(0, 40), "random", label="demand", split=SHARES)
    seeded = partial(read, "cut", window=24, horizon=3, stride=2, shuffle=True, seed=3, batch_size=128, memory_mb=1)
    return {
        "stored": epoch(read("cut", "val", window=5, batch_size=256)),
        "spaced": epoch(read("cut", window=6, horizon=4, stride=5, batch_size=256)),
        "seeded": epoch(seeded()),
        "share": epoch(seeded(rank=1, world_size=2, epoch=2, start_batch=1)),
        "appended": epoch(read("grown", window=4)),
        "encoded": epoch(read("grown", window=3, stride=2, encode=True), computed=True),
        "split_at_random": refusal(lambda: read("random", window=3)),
    }


@scenario
def batches_object():
    reader = batches(convert(table(0, 30), "out"), features="n", shuffle=True, seed=2, batch_size=8)
    copy = pickle.loads(pickle.dumps(reader))
    next(iter(reader))
    return {"is_batches": isinstance(reader, npy2tfrec.Batches), "copy": order(copy), "after_a_peek": order(reader)}


@tensorflow_scenario
def stock_tensorflow():
    import tensorflow as tf

    def parsed(manifest, parse):
        records = tf.data.TFRecordDataset(manifest.shard_paths()).batch(8).map(parse)
        return [spec(records.element_spec), *map(plain, records)]

    animals, ragged = pets_dataset(), ragged_dataset()
    found = {
        "default": parsed(animals, npy2tfrec.parser("pets", missing="nan")),
        "mask": parsed(animals, npy2tfrec.parser(path=animals, missing="mask")),
        "ragged": parsed(ragged, npy2tfrec.parser("ragged", missing="nan")),
        "class_ids": parsed(ragged, npy2tfrec.parser("ragged", one_hot=False, missing="nan")),
        "by_position": parsed(ragged, npy2tfrec.parser("ragged", False, "mask")),
        "is_dataset": isinstance(npy2tfrec.load("pets", missing="nan"), tf.data.Dataset),
    }
    damage_a_shard(animals, "train")
    try:
        list(npy2tfrec.load("pets", missing="nan"))
    except tf.errors.OpError:
        found["damage_is_an_op_error"] = True
    return found


@scenario
def manifest_attributes():
    def feature(one):
        return [one.name, one.dtype, one.shape, one.gaps, one.members, one.classes, one.one_hot_dtype]

    pets_dataset()
    manifest, ragged = read_manifest(path="pets"), ragged_dataset()
    times = pa.table({"at": pa.array([1, 2], pa.timestamp("ms", "UTC")), "a": [1, 2], "y": [5, 3]})
    other = convert(times, "other", label="y", pack={"x": ["a"]})
    at, train = other.feature(name="at"), manifest.splits["train"]
    shard = train.shards[0]
    return {
        "types": [
            isinstance(manifest, npy2tfrec.Manifest),
            isinstance(at, npy2tfrec.Feature),
            isinstance(train, npy2tfrec.Split),
            isinstance(shard, npy2tfrec.Shard),
        ],
        "path": os.path.relpath(manifest.path),
        "format_version": kind_of(manifest.format_version),
        "features": [feature(one) for own in (manifest, ragged, other) for one in own.features],
        "time": [at.time, at.unit, at.zone],
        "roles": [manifest.inputs, manifest.labels, manifest.ids],
        "split": [train.rows, train.bytes, train.statistics],
        "shard": [Path("pets", shard.path).is_file(), shard.rows, shard.bytes, shard.crc32c, shard.compression],
        "training": manifest.training,
        "runs": [[run["rows"], run["split_by"]] for run in manifest.runs],
        "largest_record_bytes": manifest.largest_record_bytes,
        "shard_paths": [list(map(os.path.getsize, manifest.shard_paths(split=name))) for name in (None, "val")],
        "class_names": [manifest.class_names(label="kind"), other.training["y"]["vocabulary"], ragged.class_names()],
        "class_weights": [sorted(manifest.class_weights().items()), sorted(other.class_weights(label="y").items())],
        "encoded_names": [manifest.encoded_names(), manifest.encoded_names(features=["legs", "home"])],
        "memory_bytes": [manifest.memory_bytes(), manifest.memory_bytes(batch_size=4, split="val")],
        "as_on_disk": json.loads(json.dumps(manifest.to_json())) == json.loads(Path(manifest.path).read_bytes()),
    }


@scenario
def verifying():
    def summary(found):
        return [isinstance(found, npy2tfrec.Verification), bool(found), found.ok, found.shards, found.rows, found.bytes]

    manifest = convert(table(0, 3000), "out", split=SHARES, shard_mb=0.1)
    sound = verify("out")
    damage_a_shard(manifest, "train")
    damaged = verify(path=manifest, workers=2)
    (one,) = damaged.damage
    return {
        "sound": [summary(sound), sound.damage],
        "damaged": [summary(damaged), kind_of(damaged.damage), isinstance(one, npy2tfrec.Damage)],
        "damage": [one.split, one.rows.start, one.rows.stop, bool(one.problem)],
        "path": one.path == manifest.splits["train"].shards[-1].path,
        "reading": refusal(lambda: list(batches("out"))),
    }


def exported(folder):
    manifest = read_manifest(folder)
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    return {
        "dali": [digest(Path(folder, "dali", f"{shard.path}.idx").read_bytes()) for shard in shards],
        "tfds": {path.name: digest(path.read_bytes()) for path in sorted(Path(folder, "tfds").glob("*.tfrecord"))},
        "info": json.loads(Path(folder, "tfds/dataset_info.json").read_bytes()),
        "features": json.loads(Path(folder, "tfds/features.json").read_bytes()),
    }


@scenario
def exporting():
    manifest = convert({"t": table(0, 20), "x": array(20, 3)}, "out", split=SHARES)
    paths = [export("out", "tfds"), export(path=manifest, to="dali")]
    return {"paths": [[kind_of(path), os.path.relpath(path)] for path in paths], **exported("out")}


@scenario
def errors():
    manifest = pets_dataset()
    write_text("file", "")
    Path("cut.npy").write_bytes(Path(write_npy("x.npy", array(9, 4))).read_bytes()[:-5])
    shutil.copytree("pets", "future")
    Path("future/manifest.json").write_text(json.dumps(manifest.to_json() | {"format_version": 10**6}))
    return {
        "unknown_option": refusal(lambda: convert("x.npy", "out", no_such_option=1)),
        "unknown_column": refusal(lambda: convert("pets.csv", "out", label="nothing")),
        "rival_options": refusal(lambda: convert("x.npy", "out", append=True, overwrite=True)),
        "no_output": refusal(lambda: convert(array(3))),
        "no_source": refusal(lambda: convert("absent.npy", "out")),
        "cut_source": refusal(lambda: convert("cut.npy", "out")),
        "overflow": refusal(lambda: convert({"n": np.array([1, 300])}, "out", dtype={"n": "int8"})),
        "malformed_row": refusal(lambda: convert(write_text("t.csv", "a,b\n1,2\n3,4\n5\n6,7\n"), "out")),
        "output_under_a_file": refusal(lambda: convert("x.npy", "file/out")),
        "no_dataset": refusal(lambda: read_manifest("absent")),
        "newer_format": refusal(lambda: read_manifest("future")),
        "unknown_split": refusal(lambda: batches("pets", "nothing")),
        "unknown_feature": refusal(lambda: manifest.feature("nothing")),
        "bad_value": refusal(lambda: batches("pets", batch_size=0)),
        "no_seed": refusal(lambda: batches("pets", shuffle=True, world_size=2)),
        "unknown_export": refusal(lambda: export("pets", "nothing")),
    }


# The command line. A process takes half a second to start, so each call takes many flags.


@scenario
def command_basics():
    version = cli("--version")
    return {
        "version": [version.returncode, npy2tfrec.__version__ in version.stdout],
        "help": [outcome(cli("--help")), outcome(cli("-h"))],
        "convert": [outcome(cli("convert --help")), outcome(cli("convert -h"))],
        "inspect": [outcome(cli("inspect --help")), outcome(cli("inspect -h"))],
        "verify": [outcome(cli("verify --help")), outcome(cli("verify -h"))],
        "export": [outcome(cli("export --help")), outcome(cli("export -h"))],
        "completion": outcome(cli("", _NPY2TFREC_COMPLETE="zsh_source")),
    }


@scenario
def command_failures():
    write_npy("x.npy", array(4))
    return {
        "unknown_flag": outcome(cli("convert x.npy --no-such-flag")),
        "unknown_column": outcome(cli("convert x.npy --label nothing")),
        "no_source": outcome(cli("convert absent.npy")),
    }


def columns_to_convert():
    write_csv("pets.csv", pets())
    write_npy("hot.npy", np.eye(3, dtype="float32")[mixed(np.arange(24)) % 3])


@scenario
def command_convert_columns():
    columns_to_convert()
    done = cli(
        "convert pets.csv y=hot.npy --label kind --label y --id name --select 'k*,name,years,legs,y,home' --drop home"
        " --pack x=years,legs --dtype x=float16 --float32 --one-hot y --split train=0.75,val=0.25 --stratify kind"
        " --seed 3 --stats --shard-mb 0.001 --workers 2 --memory-mb 32 -o out --json"
    )
    like = cli("--quiet convert pets.csv y=hot.npy --like out --output new --no-stats --resume")
    return {
        "json": promised(printed(done)),
        "values": whole(read_manifest("out"))["values"],
        "like": [silence(like), whole(read_manifest("new"))],
    }


@scenario
def command_convert_csv():
    write_text("odd.dat", ODD_TABLE, "cp1252")
    write_text("bare.txt", BARE_TABLE)
    odd = cli(
        "convert odd.dat --format csv --delimiter ';' --header --quoting --skip-rows 1 --encoding cp1252 --decimal ,"
        " --null - --null none --date-format %d/%m/%y --on-error skip"
    )
    bare = cli("-q convert bare.txt --delimiter '|' --no-header --no-quoting --compression gzip -o bare")
    return {
        "odd": [outcome(odd), whole(read_manifest("odd_tfrecords"))],
        "bare": [silence(bare), whole(read_manifest("bare"))],
    }


@scenario
def command_convert_splits():
    n = np.arange(30, dtype="int64")
    write_csv("t.csv", pa.table({"n": n, "key": n % 12, "set": np.array(["train", "val"])[n // 20]}))

    def result(done):
        return [silence(done), rows_by_split(read_manifest("out"))]

    return [
        result(cli("convert t.csv -o out --split train=0.5,val=0.5 --group key --shuffle -q")),
        result(cli("convert t.csv -o out --split train=0.8,val=0.2 --ordered --overwrite --quiet")),
        result(cli("convert t.csv -o out --split-column set --append -q")),
    ]


@scenario
def command_inspect_a_dataset():
    pets_dataset()
    described = printed(cli("inspect pets --split val --head 2 --batch-size 4 --json --quiet"))
    drawn = cli("inspect pets --plot pets.png")
    return {"json": promised(described), "text": outcome(drawn), "plot": Path("pets.png").read_bytes()[1:4].decode()}


@scenario
def command_inspect_sources():
    def dry_run(done):
        found = printed(done)
        types = {key: kind_of(found[key]) for key in ("notes", "command")}
        return {**found, **types, "sources": promised_sources(found["sources"])}

    columns_to_convert()
    pets_dataset()
    write_text("odd.dat", ODD_TABLE, "cp1252")
    write_text("bare.txt", BARE_TABLE)
    before = sorted(os.listdir())
    columns = cli(
        "inspect pets.csv y=hot.npy --label kind --id name --select 'k*,name,years,legs,y,home' --drop home"
        " --pack x=years,legs --dtype x=float16 --float32 --one-hot y --head 2 --batch-size 4 --json"
    )
    odd = cli(
        "inspect odd.dat --format csv --delimiter ';' --header --quoting --skip-rows 1 --encoding cp1252 --decimal ,"
        " --null - --date-format %d/%m/%y --on-error skip --json"
    )
    return {
        "columns": dry_run(columns),
        "odd": dry_run(odd),
        "bare": dry_run(cli("inspect bare.txt --delimiter '|' --no-header --no-quoting --json -q")),
        "like": outcome(cli("inspect pets.csv --like pets")),
        "wrote_nothing": sorted(os.listdir()) == before,
    }


@scenario
def command_verify_and_export():
    manifest = convert(table(0, 20), "out", split=SHARES)
    found = {
        "sound": silence(cli("verify out --quiet")),
        "exports": [silence(cli("export out --to tfds -q")), silence(cli("export out --to dali --quiet"))],
        "exported": exported("out"),
    }
    damage_a_shard(manifest, "val")
    done = cli("verify out --workers 1 --json -q")
    report = json.loads(done.stdout)
    damage = [{**one, "path": kind_of(one["path"]), "problem": kind_of(one["problem"])} for one in report["damage"]]
    return {**found, "damaged": [done.returncode, {**report, "damage": damage}]}


# Datasets that the release wrote. Each has the rows 0 to ROWS - 1 of `dataset_source`, numbered by the feature "n".

ROWS, GROUPS = 36, 12
HALVES = {"train": 0.5, "val": 0.5}
RECIPES = {
    "random": {"label": "kind", "split": SHARES, "seed": 1},
    "stratified": {"label": "kind", "id": "n", "split": SHARES, "stratify": "kind"},
    "ordered": {"label": "size", "split": SHARES, "ordered": True},
    "column": {"split_column": "set"},
    "appended": {"label": "kind"},
    "like": {"like": "random"},
    "no_stats": {"stats": False},
    "rejects": {"on_error": "skip"},
    **{
        f"group_{key}_{fate}_{suffix}": {"split": HALVES, "group": "key", "seed": 2} | dropping
        for key in ("integer", "text", "timestamp", "fraction")
        for fate, dropping in (("stored", {}), ("dropped", {"drop": "key"}))
        for suffix in ("csv", "parquet")
    },
}


def dataset_rows(name, start, stop):
    """The rows of one of the datasets' sources. In a grouped one, row n is in the group n % GROUPS."""
    n = np.arange(start, stop, dtype="int64")
    if name == "column":
        return table(start, stop).append_column("set", pa.array(np.array(["train", "val"])[mixed(n) % 3 // 2]))
    if not name.startswith("group"):
        return table(start, stop)
    keys = group_keys(n)
    # Some with more digits than a float32 holds: however later releases place new groups, these must stay put.
    keys["fraction"] = np.where(n % 2, keys["fraction"], (n % GROUPS * 1_000_003 + 123_456_789) / 1000)
    return pa.table({"n": n, "key": keys[name.split("_")[1]]})


def dataset_source(name, start, stop):
    rows = dataset_rows(name, start, stop)
    if name.endswith("parquet"):
        return write_parquet(f"{name}-{start}.parquet", rows)
    return write_csv(f"{name}-{start}.csv", rows)


def write_datasets():
    for name, options in RECIPES.items():
        source = dataset_source(name, 0, 20 if name == "appended" else ROWS)
        if name == "rejects":
            write_text(source, Path(source).read_text().replace("\n9,", "\n1,2\n9,"))
        convert(source, name, **options)
    convert(dataset_source("appended", 20, 30), "appended", append=True)
    convert(dataset_source("appended", 30, ROWS), "appended", append=True, split="test")
    for name in RECIPES:
        shutil.copytree(name, DATASETS / name)


def opened(name):
    manifest = read_manifest(DATASETS / name)
    seeded = partial(batches, manifest, features="n", label=False, shuffle=True, seed=5, epoch=1, batch_size=8)
    found = {**whole(manifest), "seeded": [order(seeded(split)) for split in manifest.splits]}
    if name in ("stratified", "like"):
        found["encoded"] = [manifest.class_names(), epoch(batches(manifest, encode=True), computed=True)]
    if name in ("ordered", "appended"):
        found["windows"] = epoch(batches(manifest, window=4, shuffle=True, seed=5))
    if name == "rejects":
        found["rejects"] = rejects(DATASETS / name)
    return found


SCENARIOS.update({f"open_{name}": partial(opened, name) for name in RECIPES})


@contextmanager
def empty_folder():
    home = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            yield
        finally:
            os.chdir(home)


def main():
    print(f"Using {npy2tfrec.__file__}")
    if not DATASETS.exists():
        with empty_folder():
            write_datasets()
        print(f"Wrote {DATASETS}")
    if not RESULTS.exists():
        lines = []
        for name, run in SCENARIOS.items():
            with empty_folder():
                lines.append(f"{json.dumps(name)}: {json.dumps(run(), allow_nan=False, separators=(',', ':'))}")
        RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        print(f"Wrote {RESULTS}")


if __name__ == "__main__":
    main()
