"""Ways to run the product and to read back what it wrote."""

import itertools
import json
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import npy2tfrec
from npy2tfrec import Npy2TfrecError

ROOT = Path(__file__).resolve().parents[1]

_folders = itertools.count()

# Imports are most of a short command's time, and a fork server makes them once.
PROCESSES = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
_PRELOADED = [
    "npy2tfrec._cli.main",
    "npy2tfrec._cli.describe.dataset",
    "npy2tfrec._cli.dry_run",
    "npy2tfrec._cli.summary",
    "npy2tfrec._convert.convert",
    "npy2tfrec._sources.formats.csv.source",
    "npy2tfrec._loader.verify",
    "pandas",
    "pytest",
]
PROCESSES.set_forkserver_preload(_PRELOADED)


def convert(sources, **options):
    """Convert into a new folder under the working one."""
    return npy2tfrec.convert(sources, f"out{next(_folders)}", **options)


def convert_rows(columns, **options):
    """Convert lists that have a value for each row. The arrays in one list may differ in shape."""
    rows = (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
    return convert(rows, **options)


def run(*arguments, **keywords):
    """The command line, in a process of its own. `keywords` are for `subprocess.run`."""
    command = [sys.executable, "-m", "npy2tfrec", *map(str, arguments)]
    if keywords or os.name == "nt":
        return subprocess.run(command, capture_output=True, text=True, timeout=120, **keywords)
    with tempfile.NamedTemporaryFile("w+") as out, tempfile.NamedTemporaryFile("w+") as err:
        process = PROCESSES.Process(target=_main, args=(command[2:], os.getcwd(), dict(os.environ), out.name, err.name))
        process.start()
        process.join(120)
        process.kill()
        process.join()
        return subprocess.CompletedProcess(command, process.exitcode, out.read(), err.read())


def _main(arguments, folder, environment, *streams):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    sys.argv = arguments
    runpy.run_module("npy2tfrec", run_name="__main__")


@contextmanager
def part_size(size_bytes):
    """Small parts, so that small inputs have the boundaries that large ones do."""
    with (
        mock.patch.multiple("npy2tfrec._sources.scan", PIECE_BYTES=size_bytes, _PIECE_BYTES_PER_COLUMN=0),
        mock.patch("npy2tfrec._writer.shuffle._CHUNK_BYTES", size_bytes),
    ):
        yield


def arrays(dataset, split=None, **options):
    """Every feature of a split, whole, through `batches`."""
    manifest = npy2tfrec.read_manifest(dataset)
    options = {"features": [f.name for f in manifest.features], "label": False, "batch_size": 1000} | options
    options = {"missing": "nan", "allow": "not-finite"} | options
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = list(npy2tfrec.batches(manifest, split, as_dict=True, **options))
    return {name: np.concatenate([batch[name] for batch in found]) for name in found[0]}


def plain(value, is_text):
    if isinstance(value, np.ndarray | list):
        return [plain(item, is_text) for item in (value.tolist() if isinstance(value, np.ndarray) else value)]
    return value.decode() if is_text else value


def contents(dataset, split=None):
    """Every feature and mask, in a form that `==` compares."""
    return {name: (a.dtype, plain(a, False)) for name, a in arrays(dataset, split, missing="mask").items()}


def lists(dataset, split=None):
    """Every feature as a Python list: None where a value is missing, and text as str."""
    manifest = npy2tfrec.read_manifest(dataset)
    found = arrays(manifest, split, missing="mask")
    table = {}
    for feature in manifest.features:
        values = plain(found[feature.name], feature.dtype == "string")
        gaps = found[f"{feature.name}_missing"] if feature.gaps else np.zeros(len(values), bool)
        if not feature.members and any(s.statistics[feature.name].get("nan") for s in manifest.splits.values()):
            # A mask does not tell NaN from a gap, but the rows that `inspect` shows do.
            values = plain(arrays(manifest, split, features=feature.name)[feature.name], False)
            gaps = np.zeros(len(values), bool)
            if feature.gaps:
                shown = run(
                    "inspect", manifest.path, "--head", len(values), "--json", *["--split", split] * bool(split)
                )
                gaps = np.array([row[feature.name] is None for row in json.loads(shown.stdout)["head"]])
        table[feature.name] = (
            np.where(gaps, None, values).tolist()
            if gaps.ndim > 1
            else [None if gap else value for value, gap in zip(values, gaps, strict=True)]
        )
    return table


def write(files):
    """Text as it is, a dict as Parquet or NPZ, and anything else as NPY."""
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            Path(name).write_bytes(content.encode())
        elif name.endswith(".npz"):
            np.savez(name, **content)
        elif isinstance(content, dict):
            pq.write_table(pa.table(content), name)
        else:
            np.save(name, content)


def notes(manifest):
    return " ".join(manifest.runs[-1]["notes"])


def files(folder):
    """The content of every file under a folder."""
    return {str(p.relative_to(folder)): p.read_bytes() for p in sorted(Path(folder).rglob("*")) if p.is_file()}


def folder_of(manifest):
    return Path(manifest.path).parent


def same_bits(found, expected):
    expected = np.asarray(expected)
    native = expected.astype(expected.dtype.newbyteorder("="))
    return (found.dtype, found.shape, found.tobytes()) == (native.dtype, native.shape, native.tobytes())


def by_split(manifest):
    return {split: lists(manifest, split) for split in manifest.splits}


def refusal(sources, **options):
    """Return the message with which a conversion is refused."""
    with pytest.raises(Npy2TfrecError) as caught:
        convert(sources, **options)
    return str(caught.value)


def first_batch(manifest, split=None, **options):
    return next(iter(npy2tfrec.batches(manifest.path, split, **options)))
