"""A program written against release 1.1.0, commit f6d05b9. It uses all that this release added to the public interface.

A frozen program changes only by an upgrade step that the changelog lists, and then only in the calls that the step
names. Each scenario shows one feature, so that a step touches few. If a later release disagrees in any other way with
this file, names_2.json, results_2.json, states_2.json or datasets_2/, that release is wrong.

Run in tests/ as `python -m released.program_2`, it writes the last three, each only if it is absent.

Results follow the rules of program_1.py. Image files are spelt out byte by byte, and only those of one colour are
resampled, so that nothing depends on the version of Pillow.
"""

import inspect
import json
import pickle
import shutil
import struct
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse

import npy2tfrec
from npy2tfrec import batches, convert, export, index, read_manifest, verify

from .program_1 import (
    HALVES,
    HERE,
    KINDS,
    SHARES,
    array,
    cli,
    condensed,
    digest,
    empty_folder,
    epoch,
    kind_of,
    lists,
    mixed,
    order,
    outcome,
    plain,
    printed,
    refusal,
    rows_by_split,
    silence,
    table,
    write_csv,
    write_parquet,
    write_text,
)

RESULTS, NAMES, DATASETS = HERE / "results_2.json", HERE / "names_2.json", HERE / "datasets_2"
STATES = HERE / "states_2.json"

SCENARIOS = {}
NEED_TENSORFLOW = set()
#: By scenario: a package that the "test" extra may not bring, and its least version.
NEEDS = {}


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


def needs(package, version=None):
    def note(function):
        NEEDS[function.__name__] = (package, version)
        return function

    return note


# Inputs


def numbers(start, stop):
    return np.arange(start, stop, dtype="int64")


def write_bytes(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)
    return path


def orders(start=0, stop=36):
    """A table with a category as text, one as integers, and a text label."""
    n = numbers(start, stop)
    cities = np.array(["Oslo", "Lima", "Pune", "Kyiv"])[n % 4]
    return table(start, stop).append_column("city", pa.array(cities)).append_column("shop", pa.array(n % 5 * 10 + 100))


def sales(start=0, stop=60, stores=3):
    """A row for each day and store. The stores take turns."""
    n = numbers(start, stop)
    days = (19_723 + n // stores).astype("datetime64[D]")
    return pa.table({"n": n, "day": days, "store": n % stores, "heat": mixed(n, 2) / 4, "units": mixed(n, 3) / 8})


def sales_dataset():
    return convert(
        sales(), "sales", label="units", id=["n", "day", "store"], series="store", split=SHARES, ordered=True
    )


def sentences_dataset():
    tokens = lists(mixed(numbers(0, 10)) % 5 + 1)
    words = [[f"word{token % 9}" for token in row] for row in tokens.to_pylist()]
    tags = [[["noun", "verb", "other"][token % 3] for token in row] for row in tokens.to_pylist()]
    return convert(pa.table({"words": words, "tags": tags}), "sentences", label="tags", categorical="words")


def tokens_dataset(count=10):
    n = numbers(0, count)
    return convert(pa.table({"n": n, "tokens": lists(mixed(n) % 9 + 1)}), "tokens", id="n")


def numbered_dataset():
    """Several shards of several blocks. One row in eight has the class 1, all through."""
    n = numbers(0, 2400)
    columns = {"n": n, "x": array(2400, 40), "y": (n % 8 == 3).astype("int64")}
    return convert(columns, "numbered", label="y", id="n", shard_mb=0.2)


def png(pixels):
    """Grey or RGB of 8 bits, in one uncompressed block."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2 if pixels.ndim == 3 else 0, 0, 0, 0)
    lines = b"".join(b"\0" + line.tobytes() for line in pixels)
    body = b"\x78\x01\x01" + struct.pack("<HH", len(lines), len(lines) ^ 0xFFFF) + lines
    body += struct.pack(">I", zlib.adler32(lines))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", body) + chunk(b"IEND", b"")


def photo(n):
    """Four pixels high and six wide. No two are alike."""
    return png(((array(4, 6, 3, dtype="int64") + n) % 256).astype("uint8"))


def one_colour(n, height=8, width=12):
    return png(np.full((height, width, 3), (10 + 20 * n, 200 - 9 * n, 77), "uint8"))


def write_photos(folder="photos", start=0, stop=12, picture=photo):
    for n in range(start, stop):
        write_bytes(f"{folder}/{KINDS[n % 3]}/{n}.png", picture(n))
    return folder


def write_photo_table(picture=photo):
    """Its paths start at the folder "pictures"."""
    write_photos("pictures", 0, 6, picture)
    n = numbers(0, 6)
    return write_csv("photos.csv", pa.table({"path": [f"{KINDS[i % 3]}/{i}.png" for i in n], "kind": KINDS[n % 3]}))


def masks_dataset():
    for n in range(4):
        write_bytes(f"imgs/{n}.png", one_colour(n))
        classes = (array(4, 6, dtype="int64") + n) % 3
        write_bytes(f"seg/{n}.png", png(classes.repeat(2, 0).repeat(2, 1).astype("uint8")))
    return convert(["image=imgs/{id}.png", "mask=seg/{id}.png"], "masks", label="mask")


# Of the image, the class, and xmin, ymin, xmax and ymax.
BOXES = [(0, 0, 1, 2, 5, 6), (0, 1, 4, 1, 10, 7), (1, 2, 2, 2, 8, 4), (2, 1, 3, 1, 6, 5)]


def coco_dataset():
    for n in range(3):
        write_bytes(f"pictures/{n}.png", one_colour(n))
    document = {
        "images": [{"id": n, "file_name": f"{n}.png", "height": 8, "width": 12} for n in range(3)],
        "categories": [{"id": n + 1, "name": str(name)} for n, name in enumerate(KINDS)],
        "annotations": [
            {"id": n, "image_id": image, "category_id": kind + 1, "bbox": [x, y, right - x, bottom - y], "iscrowd": 0}
            for n, (image, kind, x, y, right, bottom) in enumerate(BOXES)
        ],
    }
    return convert(write_text("instances.json", json.dumps(document)), "coco", image_dir="pictures")


def framed(record):
    """A TFRecord, as any other tool writes it."""

    def checksum(data):
        crc = 0xFFFFFFFF
        for byte in data:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
        crc ^= 0xFFFFFFFF
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    length = struct.pack("<Q", len(record))
    return length + checksum(length) + record + checksum(record)


def example(**values):
    """A tf.train.Example of bytes, and of whole numbers below 128."""

    def field(number, data):
        size = len(data)
        return bytes([number << 3 | 2, *([size] if size < 128 else [size & 127 | 128, size >> 7])]) + data

    def feature(value):
        return field(1, field(1, value)) if isinstance(value, bytes) else field(3, field(1, bytes([value])))

    entries = (field(1, field(1, key.encode()) + field(2, feature(value))) for key, value in values.items())
    return field(1, b"".join(entries))


def write_records(folder="old"):
    for split, rows in (("train", range(10)), ("test", range(10, 14))):
        records = (example(n=n, x=(array(2, 3) + n).tobytes(), photo=photo(n), y=n % 2) for n in rows)
        write_bytes(f"{folder}/{split}-00000.tfrecord", b"".join(map(framed, records)))
    return folder


class Pairs(npy2tfrec.Source):
    """A word and a number on each line."""

    extensions = (".pairs",)

    def schema(self):
        return pa.schema({"word": pa.string(), "n": pa.int64()})

    def parts(self):
        return [slice(2), slice(2, None)]

    def read(self, part):
        with self.open() as stream:
            lines = [line.split() for line in stream.read().decode().splitlines()[part]]
        yield pa.RecordBatch.from_pylist([{"word": word, "n": int(n)} for word, n in lines], self.schema())


PAIRS = "one 1\ntwo 2\nthree 3\n"
UNITS_TABLE = 'name,kg,marks\n,kilograms,\n"a \\"b\\"",1.5,"[1, 2]"\nc,2.5,"[3, 4]"\nd,3.25,"[5, 6]"\nend,,\n'


# Results


def values(manifest, split):
    """Every value of a split, by feature."""
    names = [feature.name for feature in manifest.features]
    (batch,) = batches(manifest, split, features=names, label=False, as_dict=True, missing="mask", batch_size=4096)
    return {name: plain(column) for name, column in batch.items()}


def contents(dataset):
    """A dataset's features, their roles, and every value in it."""
    manifest = read_manifest(dataset)
    return {
        "features": [[one.name, one.dtype, one.shape, one.gaps, one.categorical] for one in manifest.features],
        "roles": [manifest.inputs, manifest.labels, manifest.ids, manifest.series],
        "splits": [[name, split.rows, values(manifest, name)] for name, split in manifest.splits.items()],
    }


def plain_row(row):
    return {name: item.hex() if isinstance(item, bytes) else plain(np.asarray(item)) for name, item in row.items()}


def plain_table(rows):
    return [[name, [str(value) for value in rows[name].to_pylist()]] for name in rows.column_names]


def dry_run(done):
    features = printed(done)["features"]
    return [[feature["name"], feature["dtype"], feature["shape"]] for feature in features]


@scenario
def package():
    return dict.fromkeys(npy2tfrec.__all__, True)


@scenario
def typed_keywords():
    functions = (convert, npy2tfrec.Writer, index, batches, npy2tfrec.rows, verify, export)
    return {one.__name__: dict.fromkeys(inspect.signature(one).parameters, True) for one in functions}


@scenario
def progress_bars():
    manifest = convert(table(0, 6), "out", progress=True)
    with npy2tfrec.Writer("written", progress=True) as writer:
        writer.write({"n": 1})
    return [
        verify(manifest, progress=True).rows,
        Path(export(manifest, "npy", "arrays", progress=True)).name,
        writer.manifest.splits["train"].rows,
        index(write_records(), progress=True).splits["train"].rows,
    ]


# Sources


@scenario
def json_lines():
    rows = [{"n": 1, "at": {"x": 0.5}, "tokens": [1, 2]}, {"n": 2, "at": {"x": 1.5}, "tokens": [3], "note": "é"}]
    return contents(convert(write_text("t.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows)), "out"))


@scenario
def arrow_file():
    rows = orders(0, 6)
    with pa.ipc.new_file("t.arrow", rows.schema) as writer:
        writer.write_table(rows)
    return contents(convert("t.arrow", "out", label="kind"))


@scenario
def hdf5_file():
    import h5py

    with h5py.File("run.h5", "w") as file:
        file["scans/x"], file["scans/y"] = array(6, 3), numbers(0, 6) % 2
    return contents(convert("run.h5", "out", label="scans/y"))


@scenario
def sparse_matrix():
    dense = array(6, 5) * (array(6, 5) % 3 == 0)
    scipy.sparse.save_npz("x.npz", scipy.sparse.csr_matrix(dense))
    return [contents(convert({"x": scipy.sparse.coo_matrix(dense)}, "a")), contents(convert("x=x.npz", "b"))]


@scenario
def generator_of_rows():
    return contents(convert(({"n": n, "half": n / 2} for n in range(6)), "out", label="half"))


@scenario
def stream_of_batches():
    return contents(convert(table(0, 9).to_reader(max_chunksize=4), "out"))


@tensorflow_scenario
def tensorflow_tensor():
    import tensorflow as tf

    return contents(convert({"x": tf.constant(array(6, 3))}, "out"))


@scenario
@needs("torch")
def torch_tensor():
    import torch

    return contents(convert({"x": torch.from_numpy(array(6, 3))}, "out"))


@scenario
@needs("polars")
def polars_frame():
    import polars

    frame = polars.from_arrow(table(0, 6))
    return [contents(convert(frame, "eager")), contents(convert(frame.lazy(), "lazy"))]


@scenario
@needs("duckdb")
def duckdb_query():
    import duckdb

    with duckdb.connect() as connection:
        return contents(convert(connection.sql("select range as n, range / 2 as half from range(6)"), "out"))


@scenario
@needs("datasets")
def hugging_face():
    import datasets

    features = datasets.Features({"n": datasets.Value("int64"), "label": datasets.ClassLabel(names=["no", "yes"])})
    splits = {
        name: datasets.Dataset.from_dict({"n": n, "label": n % 2}, features)
        for name, n in (("train", numbers(0, 6)), ("test", numbers(6, 10)))
    }
    manifest = convert(datasets.DatasetDict(splits), "out", label="label")
    return [contents(manifest), manifest.vocabulary("label")]


@scenario
def folder_of_splits():
    Path("tables").mkdir()
    write_csv("tables/train.csv", table(0, 9))
    write_csv("tables/test.csv", table(9, 12))
    return contents(convert("tables", "out", label="kind"))


@scenario
def dataset_as_a_source():
    convert(table(0, 12), "first", label="kind", id="n", split=SHARES)
    return contents(convert("first", "again", compression="gzip"))


@scenario
def csv_with_units_escapes_arrays_and_a_footer():
    source = write_text("t.csv", UNITS_TABLE)
    return contents(convert(source, "out", header_rows=2, escape="\\", skip_footer=1, array="marks"))


@scenario
def source_subclass():
    source = Pairs(path=write_text("t.pairs", PAIRS))
    first = next(iter(source.read(source.parts()[0])))
    return [source.path, source.extensions, first.num_rows, contents(convert(source, "out"))]


@scenario
def plug_in():
    write_text("pairs_format.py", f"import pyarrow as pa\nimport npy2tfrec\n{inspect.getsource(Pairs)}")
    write_bytes("pairs_format-1.dist-info/METADATA", b"Metadata-Version: 2.1\nName: pairs_format\nVersion: 1\n")
    write_bytes("pairs_format-1.dist-info/entry_points.txt", b"[npy2tfrec.sources]\npairs = pairs_format:Pairs\n")
    write_text("t.pairs", PAIRS)
    return [outcome(cli("convert t.pairs -o out")), contents("out")]


# Writer


@scenario
def writer_in_a_with_block():
    with npy2tfrec.Writer(output="out", label="y") as writer:
        writer.write(row={"x": array(3), "y": "cat"})
        writer.write_batch(batch={"x": array(2, 3), "y": ["dog", "cat"]})
    return contents(writer.manifest)


@scenario
def writer_with_splits():
    writer = npy2tfrec.Writer("out", label="kind", split=SHARES, stratify="kind")
    writer.write_batch(table(0, 20))
    writer.write_batch(table(20, 36))
    return rows_by_split(writer.close())


@scenario
def writer_with_a_late_change():
    with npy2tfrec.Writer("out") as writer:
        writer.write({"size": 1, "tokens": [1, 2]})
        writer.write({"size": 2.5, "tokens": [3], "note": "new"})
    return contents("out")


@scenario
def writer_after_an_exception():
    try:
        with npy2tfrec.Writer("out") as writer:
            writer.write({"n": 1})
            raise KeyError
    except KeyError:
        return refusal(lambda: read_manifest("out"))


# Other tools' TFRecords


@scenario
def converted_records():
    return contents(convert(write_records(), "out", label="y", raw="x=float32:2,3", image="photo"))


@scenario
def indexed_records():
    manifest = index(path=write_records(), label="y", id="n", raw={"x": "float32:2,3"}, image="photo")
    (shard,) = manifest.splits["train"].shards
    return {
        "contents": contents(manifest),
        "shard": [shard.path, shard.rows, shard.crc32c, shard.foreign, Path("old", shard.index_path).is_file()],
        "stored_as": [feature.stored_as is not None for feature in manifest.features],
        "seeded": order(batches("old", features="n", label=False, shuffle=True, seed=1, batch_size=4)),
    }


@scenario
def own_shards_are_not_foreign():
    manifest = convert(table(0, 3), "out")
    (shard,) = manifest.splits["train"].shards
    return [shard.foreign, Path("out", shard.index_path).is_file(), manifest.feature("n").stored_as]


@scenario
def verified_records():
    sound = verify(write_records())
    path = Path("old/test-00000.tfrecord")
    path.write_bytes(path.read_bytes()[:-3])
    (damage,) = verify("old/test-*").damage
    return [sound.ok, sound.shards, sound.rows, sound.bytes, damage.split, damage.rows.start, damage.rows.stop]


@tensorflow_scenario
def serialized_tensors():
    import tensorflow as tf

    tensors = (tf.io.serialize_tensor(array(2, 3) + n).numpy() for n in range(3))
    write_bytes("t.tfrecord", b"".join(framed(example(x=tensor)) for tensor in tensors))
    return contents(convert("t.tfrecord", "out", raw="x=tensor"))


# Images


@scenario
def class_folders():
    manifest = convert(write_photos(), "out", split=SHARES, stratify="label")
    return [contents(manifest), manifest.class_names()]


@scenario
def class_folders_in_splits():
    write_photos("photos/train", 0, 6)
    write_photos("photos/val", 6, 9)
    return contents(convert("photos", "out"))


@scenario
def table_of_image_paths():
    return contents(convert(write_photo_table(), "out", image="path", image_dir="pictures", label="kind"))


@scenario
def table_of_image_names():
    for name in ("ann", "bobby"):
        write_bytes(f"imgs/{name}.png", photo(len(name)))
    source = write_text("names.csv", "name,kg\nann,1.5\nbobby,2.5\n")
    return contents(convert(source, "out", image="name=imgs/{}.png", label="kg"))


@scenario
def table_of_image_bytes():
    source = write_parquet("t.parquet", pa.table({"image": [photo(0), photo(1)], "y": [0, 1]}))
    return contents(convert(source, "out", image="image", label="y"))


@scenario
def images_shrunk_once():
    return contents(convert(write_photos(picture=one_colour), "out", resize=4))


@reading_scenario
def image_size(read):
    write_photos(picture=lambda n: one_colour(n, 8 + n, 12))
    return epoch(read(convert("photos", "out"), image_size=(4, 5), encode="labels", batch_size=5))


@reading_scenario
def image_channels(read):
    manifest = convert(write_photos(), "out")
    return [epoch(read(manifest, channels=count)) for count in (1, 3, 4)]


@reading_scenario
def image_bytes(read):
    return epoch(read(convert(write_photos(), "out"), decode=False))


@reading_scenario
def masks(read):
    manifest = masks_dataset()
    return [epoch(read(manifest)), epoch(read(manifest, image_size=(4, 6)))]


@reading_scenario
def coco_boxes(read):
    manifest = coco_dataset()
    dense = read(manifest, image_size=(4, 6), pad=True, encode="labels", pad_value={"classes": -100})
    return [contents(manifest), manifest.class_names("classes"), epoch(dense)]


@scenario
def voc_boxes():
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    for n in range(3):
        own = [(KINDS[kind], box.format(*corners)) for image, kind, *corners in BOXES if image == n]
        objects = "".join(f"<object><name>{name}</name>{corners}</object>" for name, corners in own)
        head = f"<filename>{n}.png</filename><size><width>12</width><height>8</height></size>"
        write_bytes(f"voc/Annotations/{n}.xml", f"<annotation>{head}{objects}</annotation>".encode())
        write_bytes(f"voc/JPEGImages/{n}.png", one_colour(n))
    return contents(convert("voc", "out"))


# Folds


@scenario
def random_folds():
    return rows_by_split(convert(orders(), "out", folds=3, seed=4))


@scenario
def stratified_folds():
    return rows_by_split(convert(orders(), "out", label="kind", folds=3, stratify="kind"))


@scenario
def grouped_folds():
    return rows_by_split(convert(sales(stores=12), "out", folds=3, group="store", seed=2))


@reading_scenario
def order_of_a_fold(read):
    convert(orders(), "out", folds=3)
    return [
        order(read("out", "train", features="n", fold=1, shuffle=True, seed=3, batch_size=8)),
        order(read("out", "val", features="n", fold=1)),
    ]


@reading_scenario
def scaling_of_a_fold(read):
    convert(orders(), "out", label="kind", folds=3)
    return [epoch(read("out", "val", features="size", fold=k, normalize=True), computed=True) for k in range(3)]


@scenario
def unscaling_of_a_fold():
    manifest = convert(orders(), "out", label="size", folds=3)
    return plain(manifest.unscale(values=np.array([-1.0, 0.0, 0.5]), label="size", fold=2), computed=True)


# Categories


@scenario
def vocabularies():
    manifest = convert(orders(), "out", label="kind", categorical=["city", "shop"])
    names = ("city", "shop", "kind")
    return [[manifest.feature(name).categorical, manifest.vocabulary(name=name)] for name in names]


@reading_scenario
def categories_as_ids(read):
    convert(orders(0, 12), "out", label="kind", id="n", categorical="city,shop")
    return epoch(read("out", encode="ids"), computed=True)


@reading_scenario
def categories_as_one_hot(read):
    manifest = convert(orders(0, 6), "out", label="kind", id="n", categorical="shop")
    return [manifest.encoded_names(), epoch(read("out", encode=True), computed=True)]


@reading_scenario
def only_labels_encoded(read):
    return epoch(read(convert(orders(), "out", label="kind"), encode="labels"))


@scenario
def encoded_names_for_another_label():
    return convert(orders(), "out", label="kind", id="n").encoded_names(label="city")


# Series


@scenario
def series_cut_in_order():
    manifest = convert(sales().sort_by("store"), "out", series="store", split=SHARES, ordered=True)
    return [manifest.series, rows_by_split(manifest)]


@scenario
def series_kept_whole():
    return rows_by_split(convert(sales(stores=6), "out", series="store", group="store", split=HALVES, seed=2))


@reading_scenario
def windows_over_series(read):
    return epoch(read(sales_dataset(), "train", window=4, stride=2, batch_size=8))


@reading_scenario
def shuffled_windows_over_series(read):
    manifest = sales_dataset()
    return [epoch(read(manifest, "train", window=4, shuffle=how, seed=3, batch_size=8)) for how in (True, "rows")]


@reading_scenario
def several_steps_ahead(read):
    return epoch(read(sales_dataset(), "train", window=4, horizon=[1, 2, 4]))


@reading_scenario
def encoded_windows(read):
    manifest = sales_dataset()
    return [manifest.encoded_names(window=3), epoch(read(manifest, "val", window=3, encode=True), computed=True)]


@reading_scenario
def scaled_label(read):
    return epoch(read(sales_dataset(), "val", normalize_label=True), computed=True)


@scenario
def unscaling():
    return plain(sales_dataset().unscale(np.array([[-1.0, 0.0], [0.5, 2.0]], "float32")), computed=True)


# Padding


@reading_scenario
def fixed_length(read):
    return epoch(read(tokens_dataset(), pad=12, batch_size=4))


@reading_scenario
def truncated(read):
    return epoch(read(tokens_dataset(), pad=3, truncate=True, batch_size=4))


@reading_scenario
def padding_masks(read):
    return epoch(read(tokens_dataset(), pad=True, pad_value=-1, mask=True, batch_size=4))


@reading_scenario
def token_classes(read):
    return epoch(read(sentences_dataset(), encode="ids", pad=True, pad_value={"tags": -100}, mask=True, batch_size=4))


# Orders for a seed


@reading_scenario
def shuffled_blocks(read):
    return order(read(numbered_dataset(), features="n", label=False, shuffle=True, seed=7, batch_size=200))


@reading_scenario
def shuffled_rows(read):
    reader = read(numbered_dataset(), features="n", label=False, shuffle="rows", seed=7, batch_size=200)
    return [order(reader), order(reader)]


@reading_scenario
def shuffled_rows_in_ranks(read):
    seeded = partial(read, numbered_dataset(), features="n", label=False, shuffle="rows", seed=7, batch_size=200)
    return [order(seeded(rank=rank, world_size=3, epoch=2)) for rank in range(3)]


@reading_scenario
def balanced_classes(read):
    reader = read(numbered_dataset(), features="n", balance=True, shuffle=True, seed=7, batch_size=200)
    return [epoch(reader), epoch(reader)]


@reading_scenario
def classes_in_given_shares(read):
    return epoch(read(numbered_dataset(), features="n", balance={0: 3, 1: 1}, shuffle=True, seed=7, batch_size=200))


@reading_scenario
def buckets_by_length(read):
    reader = read(tokens_dataset(120), bucket_by="tokens", pad=True, shuffle=True, seed=7, batch_size=8)
    return [epoch(reader), epoch(reader)]


@reading_scenario
def fixed_epoch(read):
    reader = read(convert(table(0, 20), "out"), features="n", shuffle=True, seed=7, batch_size=8)
    reader.set_epoch(3)
    return [order(reader), order(reader)]


# Other options of reading


@reading_scenario
def sample_weights(read):
    return epoch(read(convert(table(0, 10), "out", label="kind", id="size"), sample_weight="size", batch_size=4))


@reading_scenario
def cached_shards(read):
    return order(read(convert(table(0, 20), "out"), features="n", cache_dir="cache", cache_mb=10))


@reading_scenario
def slices_of_a_split(read):
    convert(table(0, 40), "out", split=SHARES)
    return [order(read("out", split, features="n")) for split in ("train[5:9]", "train[-3:]", "train[:10%]")]


@reading_scenario
def splits_end_to_end(read):
    convert(table(0, 20), "out", split=SHARES)
    return [order(read("out", split, features="n")) for split in ("val+train", "train[80%:]+val", "all")]


# Resuming

#: The orders that states_2.json has a place in, on the dataset "stratified".
SAVED = {
    "stored": {},
    "blocks": {"shuffle": True, "seed": 7},
    "rows": {"shuffle": "rows", "seed": 7},
    "balanced": {"shuffle": True, "seed": 7, "balance": True},
}


def resumable(name):
    return batches(DATASETS / "stratified", "train", features="n", batch_size=6, epoch=1, **SAVED[name])


def after_two_batches(reader):
    running = iter(reader)
    next(running), next(running)
    return json.loads(json.dumps(reader.state_dict()))


@scenario
def state_saved_by_the_release():
    found = {}
    for name, state in json.loads(STATES.read_bytes()).items():
        reader = resumable(name)
        reader.load_state_dict(state=state)
        found[name] = [epoch(reader), epoch(reader)]
    return found


@scenario
def state_saved_and_loaded():
    state, reader = after_two_batches(resumable("blocks")), resumable("blocks")
    reader.load_state_dict(state)
    return [state["epoch"], epoch(reader), reader.state_dict()["epoch"], epoch(reader)]


@scenario
def state_of_a_loop_that_reads_ahead():
    before, after = resumable("blocks"), resumable("blocks")
    list(before)
    after.load_state_dict(before.state_dict(taken=3))
    return epoch(after)


@scenario
def state_for_other_workers():
    seeded = partial(batches, convert(table(0, 40), "out"), features="n", shuffle="rows", seed=7)
    reader = seeded(batch_size=8)
    reader.load_state_dict(after_two_batches(seeded(batch_size=2, rank=0, world_size=4)))
    return order(reader)


@scenario
def state_of_another_order():
    return refusal(lambda: resumable("rows").load_state_dict(after_two_batches(resumable("blocks"))))


def labels_seen_by_fit(data, **options):
    import tensorflow as tf

    seen = []

    class Recorder(tf.keras.Model):
        def call(self, x):
            return x

        def train_step(self, batch):
            seen.append(batch[1].numpy().tolist())
            return {"loss": tf.constant(0.0)}

    model = Recorder()
    model.compile("sgd", run_eagerly=True)
    model.fit(data, shuffle=False, verbose=0, **options)
    return seen


def points_dataset():
    return convert({"x": array(20, 2), "n": numbers(0, 20)}, "points", label="n")


@tensorflow_scenario
def keras_resumes_at_an_epoch():
    data = npy2tfrec.load(points_dataset(), shuffle=True, seed=7, batch_size=4)
    return labels_seen_by_fit(data, initial_epoch=2, epochs=4, callbacks=[npy2tfrec.keras_callback(data=data)])


@tensorflow_scenario
@needs("keras", "3")
def batches_for_keras():
    data = batches(points_dataset(), shuffle=True, seed=7, batch_size=4).to_keras()
    return [len(data), labels_seen_by_fit(data, epochs=2, callbacks=[npy2tfrec.keras_callback(data)])]


@scenario
@needs("torch")
def batches_for_torch():
    from torch.utils.data import DataLoader

    data = batches(points_dataset(), shuffle=True, seed=7, batch_size=4).to_torch()
    data.set_epoch(2)
    return [len(data), [[plain(x), y.tolist()] for x, y in DataLoader(data, batch_size=None)]]


# Reading back


@scenario
def single_rows():
    rows = npy2tfrec.rows(path=convert(table(0, 12), "out", split=SHARES), split="val")
    return [isinstance(rows, npy2tfrec.Rows), len(rows), plain_row(rows[-1]), [plain_row(row) for row in rows]]


@scenario
def many_rows():
    rows = npy2tfrec.rows(convert(table(0, 12), "out"), features=["n", "kind"])
    return [plain(rows[2:5]), plain(rows[[5, 3, 5]]), plain(rows[numbers(0, 12) % 4 == 1])]


@scenario
def pickled_rows():
    rows = pickle.loads(pickle.dumps(npy2tfrec.rows(convert(table(0, 12), "out"))))
    return [plain_row(row) for row in rows.__getitems__([7, 2])]


@scenario
def cached_rows():
    return plain(npy2tfrec.rows(convert(table(0, 12), "out"), cache_dir="cache", cache_mb=10)[:])


@scenario
def rows_of_images():
    manifest = convert(write_photos(picture=one_colour), "out")
    small, files = npy2tfrec.rows(manifest, image_size=(2, 3), channels=4), npy2tfrec.rows(manifest, decode=False)
    return [plain(small[1]["image"]), digest(files[1]["image"])]


@scenario
def rows_as_arrow():
    source = sales(0, 4).append_column("count", pa.array([1, None, 3, 4]))
    found = npy2tfrec.rows(convert(source, "out")).to_arrow()
    return [list(map(str, found.schema.types)), plain_table(found)]


@scenario
def rows_as_pandas():
    frame = npy2tfrec.rows(convert(table(0, 4), "out")).to_pandas()
    return [kind_of(frame), [[name, frame[name].tolist()] for name in frame]]


def exported_tables(folder):
    return [[path.name, plain_table(pq.read_table(path))] for path in sorted(Path(folder).glob("*.parquet"))]


def exported_arrays(folder):
    return [[path.parent.name, path.name, plain(np.load(path))] for path in sorted(Path(folder).glob("*/*.npy"))]


@scenario
def export_to_parquet():
    export(convert(table(0, 8), "out", split=SHARES), "parquet", output="tables")
    return exported_tables("tables")


@scenario
def export_to_npy():
    export(convert({"x": array(8, 3), "n": numbers(0, 8)}, "out", split=SHARES), "npy", "arrays")
    return exported_arrays("arrays")


@scenario
def export_again():
    export(convert(table(0, 3), "old"), "parquet", "tables")
    new = convert(table(3, 6), "new")
    refused = refusal(lambda: export(new, "parquet", "tables"))
    export(new, "parquet", "tables", overwrite=True)
    return [refused, exported_tables("tables")]


@scenario
def export_for_detection():
    export(coco_dataset(), "detection", "records")
    records = convert("records/train.tfrecord", "again")
    return [values(records, "train"), Path("records/label_map.pbtxt").read_text("utf-8").split()]


# The command line


@scenario
def command_convert_to_folds():
    write_csv("t.csv", orders())
    return [outcome(cli("convert t.csv -o out --label kind --categorical city,shop --folds 3")), contents("out")]


@scenario
def command_convert_series():
    write_csv("t.csv", sales())
    done = cli("convert t.csv -o out --label units --series store --split train=0.8,val=0.2 --ordered")
    return [outcome(done), contents("out")]


@scenario
def command_csv_flags():
    write_text("t.csv", UNITS_TABLE)
    looked = cli(r"inspect t.csv --header-rows 2 --escape '\' --skip-footer 1 --array marks --categorical name --json")
    done = cli(r"convert t.csv --header-rows 2 --escape '\' --skip-footer 1 --array marks -o out")
    return [dry_run(looked), outcome(done), contents("out")]


@scenario
def command_image_flags():
    write_photo_table(one_colour)
    looked = cli("inspect photos.csv --image path --image-dir pictures --resize 4 --json")
    done = cli("convert photos.csv --image path --image-dir pictures --resize 4 -o out")
    return [dry_run(looked), outcome(done), contents("out")]


@scenario
def command_convert_records():
    write_records()
    looked = cli("inspect old --raw x=float32:2,3 --json")
    return [dry_run(looked), outcome(cli("convert old --raw x=float32:2,3 -o out")), contents("out")]


@scenario
def command_index():
    write_records()
    report = printed(cli("index old --label y --id n --raw x=float32:2,3 --image photo --json --quiet"))
    return [report["labels"], report["ids"], contents("old")]


@scenario
def command_index_quietly():
    write_records()
    return silence(cli("index old -q"))


@scenario
def command_index_help():
    return [outcome(cli("index --help")), outcome(cli("index -h"))]


@scenario
def command_export():
    convert(table(0, 8), "out", split=SHARES)
    first = cli("export out --to parquet -o tables -q")
    again = cli("export out --to parquet --output tables --overwrite -q")
    return [silence(first), silence(again), exported_tables("tables")]


# Datasets that the release wrote. Each has the rows 0 to ROWS - 1 of `dataset_source`, numbered by the feature "n", or
# for images by the names of their files.

ROWS, GROUPS = 48, 12
GROUPED = {"label": "units", "split": HALVES, "group": "store", "seed": 2}
RECIPES = {
    "folds_random": {"label": "kind", "folds": 3, "seed": 1},
    "folds_stratified": {"label": "kind", "folds": 3, "stratify": "kind"},
    "folds_grouped": {"label": "units", "folds": 3, "group": "store", "seed": 2},
    "series_ordered": {"label": "units", "id": ["n", "day"], "series": "store", "split": SHARES, "ordered": True},
    "series_grouped": GROUPED | {"id": ["n", "day"], "series": "store"},
    "grouped_key_stored": GROUPED,
    "grouped_key_dropped": GROUPED | {"drop": "store"},
    "grouped_then_gzipped": GROUPED,
    "ordered_by_date": {"label": "units", "id": ["n", "day"], "split": SHARES, "ordered": True},
    "stratified": {"label": "kind", "id": "n", "split": SHARES, "stratify": "kind"},
    "categorical": {"label": "kind", "id": "n", "categorical": ["city", "shop"], "split": SHARES},
    "images": {"split": SHARES, "seed": 1},
    "declared_splits": {"label": "kind"},
}
#: These were made by their recipe, and then converted again with compression="gzip" alone.
CONVERTED_AGAIN = {"grouped_then_gzipped"}


def dataset_rows(name, start, stop):
    """The rows of one of the datasets' sources. In a grouped one, row n is in the group n % GROUPS."""
    if name == "images":
        kinds = {n: str(KINDS[n % 3]) for n in range(start, stop)}
        ids = [f"{kind}/{n}.png" for n, kind in kinds.items()]
        return pa.table({"image": list(map(photo, kinds)), "label": list(kinds.values()), "id": ids})
    if "group" in RECIPES[name]:
        return sales(start, stop, GROUPS)
    if "ordered" in RECIPES[name]:
        return sales(start, stop, 3 if "series" in RECIPES[name] else 1)
    return orders(start, stop)


def dataset_source(name, start, stop):
    path, rows = f"{name}-{start}", dataset_rows(name, start, stop)
    if name == "images":
        return write_photos(path, start, stop)
    if name == "declared_splits":
        Path(path).mkdir()
        write_csv(f"{path}/train.csv", rows.slice(0, len(rows) * 3 // 4))
        write_csv(f"{path}/test.csv", rows.slice(len(rows) * 3 // 4))
        return path
    return write_csv(f"{path}.csv", rows)


def write_datasets():
    for name, options in RECIPES.items():
        first = f"{name}-first" if name in CONVERTED_AGAIN else name
        convert(dataset_source(name, 0, ROWS), first, **options)
        if name in CONVERTED_AGAIN:
            convert(first, name, compression="gzip")
        shutil.copytree(name, DATASETS / name)


def opened(name):
    manifest, recipe = read_manifest(DATASETS / name), RECIPES[name]
    seeded = partial(batches, manifest, seed=5, epoch=1, batch_size=8)
    found = {
        **contents(manifest),
        "training": condensed(manifest.training),
        "seeded": [epoch(seeded(split, shuffle=how)) for split in manifest.splits for how in (True, "rows")],
    }
    if "folds" in recipe:
        scaled = batches(manifest, "val", features="n", label=False, fold=1, normalize=True)
        found["fold"] = [epoch(seeded("train", fold=1, shuffle=True)), epoch(scaled, computed=True)]
    if "series" in recipe or "ordered" in recipe:
        found["windows"] = [epoch(seeded(split, window=2, shuffle=True)) for split in manifest.splits]
    if "categorical" in recipe:
        found["ids"] = epoch(batches(manifest, "val", encode="ids"), computed=True)
    return found


SCENARIOS.update({f"open_{name}": partial(opened, name) for name in RECIPES})


def write_by_name(path, found):
    lines = [f'"{name}": {json.dumps(one, allow_nan=False, separators=(",", ":"))}' for name, one in found.items()]
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")
    print(f"Wrote {path}")


def in_an_empty_folder(run):
    with empty_folder():
        return run()


def main():
    print(f"Using {npy2tfrec.__file__}")
    if not DATASETS.exists():
        in_an_empty_folder(write_datasets)
        print(f"Wrote {DATASETS}")
    if not STATES.exists():
        write_by_name(STATES, {name: after_two_batches(resumable(name)) for name in SAVED})
    if not RESULTS.exists():
        write_by_name(RESULTS, {name: in_an_empty_folder(run) for name, run in SCENARIOS.items()})


if __name__ == "__main__":
    main()
