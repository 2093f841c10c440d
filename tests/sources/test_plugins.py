"""Formats from other packages, found through the metadata that installing them leaves."""

import dataclasses
import gzip
import json
import os
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from flaky_proxy import LOOPBACK_CLUSTER
from support import ROOT, convert, lists, part_size, run, write

import npy2tfrec
from npy2tfrec import SourceError, UsageError
from npy2tfrec._sources import registry

EXAMPLE = ROOT / "examples" / "fasta_plugin"
FILES = {"in/part2.fasta": ">a\nAC\nGT\n\n>b é\n", "in/part10.FA": ">c\nTT\n", "in/README": "words"}
ROWS = {"name": ["a", "b é", "c"], "sequence": ["ACGT", "", "TT"]}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """The example, with the entry points of its pyproject.toml and any others."""

    def install(*others):
        declared = (EXAMPLE / "pyproject.toml").read_text().partition("[project.entry-points.")[2].partition("\n\n")[0]
        write(
            {
                "site/npy2tfrec_fasta-1.0.dist-info/METADATA": "Name: npy2tfrec-fasta\nVersion: 1.0\n",
                "site/npy2tfrec_fasta-1.0.dist-info/entry_points.txt": "\n".join(
                    [f"[{declared}".replace('"', ""), *others]
                ),
            }
        )
        for folder in (EXAMPLE, tmp_path / "site"):
            monkeypatch.syspath_prepend(folder)
            monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        registry.plugin_formats.cache_clear()

    yield install
    registry.plugin_formats.cache_clear()
    sys.modules.pop("npy2tfrec_fasta", None)


def test_a_plug_in_may_replace_a_specialised_format(install, monkeypatch):
    install("matlab = npy2tfrec_fasta:Fasta")
    monkeypatch.setattr("npy2tfrec_fasta.Fasta.extensions", (".mat",))
    write({"t.mat": ">c\nTT\n", "t.other": ">c\nTT\n"})
    assert lists(convert("t.mat")) == lists(convert("t.other", format="matlab")) == {"name": ["c"], "sequence": ["TT"]}


class Numbers(npy2tfrec.Source):
    """Each line is a part, which holds the numbers below the one on it."""

    extensions = (".count", ".count.gz")

    def schema(self):
        return pa.schema({"n": pa.int64()})

    def parts(self):
        with self.open() as file:
            data = file.read()
        return list(map(int, (gzip.decompress(data) if self.path.endswith(".gz") else data).split()))

    def read(self, part):
        yield from pa.table({"n": range(part)}, self.schema()).to_batches(7)


class Misspelt(Numbers):
    extensions = ".count"


def test_the_example_reads_files_folders_and_globs(install):
    install(), write(FILES | {"reads.txt": ">d\nA\n", "sets/train.fa": ">e\nC\n", "sets/test.fa": ">f\nG\n"})
    assert lists(convert("in")) == lists(convert("in/part*")) == ROWS
    assert lists(convert("reads.txt", format="fasta"))["name"] == ["d"]
    assert lists(convert("sets"), "test") == {"name": ["f"], "sequence": ["G"]}
    with pytest.raises(UsageError, match='Did you mean "fasta"'):
        convert("reads.txt", format="fastq")


def test_the_example_from_a_shell(install):
    install(), write(FILES | {"bad.fa": "\nACGT\n"})
    assert json.loads(run("inspect", "in", "--json").stdout)["head"][0] == {"name": "a", "sequence": "ACGT"}
    assert run("convert", "in", "--id", "name", "-o", "data").returncode == 0 and lists("data") == ROWS
    assert npy2tfrec.read_manifest("data").runs[0]["sources"][0]["format"] == "fasta"
    done = run("convert", "bad.fa")
    assert done.returncode == 1 and "bad.fa, line 2: a sequence has no name" in done.stderr


@pytest.mark.slow
def test_the_example_on_dask(install):
    import distributed

    install(), write(FILES)
    with distributed.LocalCluster(**LOOPBACK_CLUSTER) as cluster:
        assert lists(convert("in", scheduler=cluster.scheduler_address)) == ROWS


def test_parts_and_an_instance_as_a_source(install):
    install("numbers = test_plugins:Numbers"), write({"a.count": "50\n0\n3\n"})
    with part_size(500):
        assert lists(convert("a.count")) == lists(convert(Numbers("a.count"))) == {"n": [*range(50), 0, 1, 2]}


def test_a_compressed_file_goes_only_to_a_plug_in_that_claims_it(install):
    install("numbers = test_plugins:Numbers")
    Path("a.count.gz").write_bytes(gzip.compress(b"2")), Path("a.fa.gz").write_bytes(gzip.compress(b">a\nA\n"))
    assert lists(convert("a.count.gz")) == {"n": [0, 1]}
    with pytest.raises(SourceError, match="a.fa.gz is compressed"):
        convert("a.fa.gz")


@pytest.mark.parametrize("target", ["absent:Source", "json:dumps", "json:JSONDecoder", "test_plugins:Misspelt"])
def test_a_broken_plug_in_does_not_stop_the_others_and_none_replaces_ours(install, target):
    install(f"broken = {target}", "csv = test_plugins:Numbers"), write(FILES | {"t.csv": "a\n1\n"})
    with pytest.warns(UserWarning, match='"broken".*cannot be loaded'):
        assert lists(convert("in")) == ROWS
    assert lists(convert("t.csv", format="csv")) == {"a": [1]}


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ({"n": [1]}, {"n": [1, 2]}, "has changed"),
        ({"n": [1, 2]}, {"n": [1]}, "has changed"),
        ({"n": ["a"]}, None, r"\(n: string\), not \(n: int64\)"),
        (None, None, "must yield Arrow record batches"),
    ],
)
def test_a_plug_in_that_breaks_its_contract(install, monkeypatch, first, later, message):
    answers = [first]

    def read(self, part):
        columns = answers.pop() if answers else later
        yield columns and pa.record_batch(columns)

    install("numbers = test_plugins:Numbers"), write({"a.count": "1"})
    monkeypatch.setattr(Numbers, "read", read)
    with pytest.raises(SourceError, match=message):
        convert("a.count")


def test_a_plugin_may_use_any_name_for_itself():
    @dataclasses.dataclass
    class Words(npy2tfrec.Source):
        labels: list
        times: int

        def schema(self):
            return pa.schema({"word": pa.string()})

        def read(self, part):
            yield pa.record_batch({"word": self.labels * self.times})

    assert lists(convert(Words(["cat", "dog"], 2))) == {"word": ["cat", "dog", "cat", "dog"]}
