"""`inspect` on sources."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from support import files, lists, part_size, run

import npy2tfrec
from npy2tfrec._cli.main import cli


def called(*arguments):
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_it_shows_what_was_detected_and_writes_nothing():
    Path("my data.csv").write_text("Title\nname;price\nAnn;1,5\nBo;2\n")
    result = run("inspect", "my data.csv")
    assert result.returncode == 0, result.stderr
    for words in ("2 rows", "float64", "Ann", "1.5", 'convert "my data.csv" --delimiter ";" --header --skip-rows 1'):
        assert words in result.stdout
    assert list(files(".")) == ["my data.csv"]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (b"a,b\n1,x\n2,y\n", ["--label", "b", "--dtype", "a=int8", "--null", "-"]),
        (b"1 2.5\n3 4.5\n", ["--pack", "x", "--float32"]),
        (b"# made today\n# x,y\n1,2\n3,4\n", []),
        (b"# x y\n1 2\n3 4\n", []),
        (b"# a comment\n1,2\n3,4\n", []),
        (b"sep=;\nTitle\n\na;b\n1,5;2\n", []),
        (b"\na, b\r1, x\r", []),
        (b'a\tb\n"x" y\t1\nz\t2\n', []),
        ("a\tb\né\t1\n".encode("utf-16"), []),
        ("a;b\né;1,5\n".encode("cp1252"), ["--encoding", "cp1252"]),
        (b'a,b\n"1,5",2.5\n', []),
    ],
)
def test_the_printed_command_gives_what_was_shown(content, flags):
    Path("t.csv").write_bytes(content)
    found = json.loads(called("inspect", "t.csv", "--json", *flags))
    called(*shlex.split(found["command"])[1:])
    called("convert", "t.csv", *flags, "-o", "detected")
    assert lists("t_tfrecords") == lists("detected")
    manifest = npy2tfrec.read_manifest("t_tfrecords")
    assert found["features"] == [feature.to_json() for feature in manifest.features]
    assert (found["rows"], found["output_bytes"]) == (manifest.splits["train"].rows, manifest.splits["train"].bytes)


def test_large_sources_are_estimated_from_their_first_part():
    Path("t.csv").write_text("a,b\n" + "10,20\n" * 5000)
    np.savez("t.npz", x_train=np.ones((500, 9)), x_test=np.ones((100, 9)))
    with part_size(10_000):
        table, archive = (json.loads(called("inspect", name, "--json")) for name in ("t.csv", "t.npz"))
    assert (table["rows"], table["rows_are_exact"]) == (pytest.approx(5000, rel=0.05), False)
    assert (archive["rows"], archive["rows_are_exact"]) == (600, True)


def test_the_printed_command_works_for_a_name_that_looks_like_a_flag():
    Path("-x.csv").write_text("a\n1\n")
    command = json.loads(called("inspect", "--json", "--", "-x.csv"))["command"]
    called(*shlex.split(command)[1:])
    assert lists("-x_tfrecords") == {"a": [1]}
