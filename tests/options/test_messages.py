"""A message spells an option as a keyword in Python, and as a flag on the command line."""

import ast
import json
import logging
import pickle
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support import convert, files, run, write

import npy2tfrec
from npy2tfrec import MissingDependencyError, SourceError, UsageError
from npy2tfrec._wording import as_flags, as_keywords, either, option

MARKER = re.compile(r"[\ufdd0-\ufdd2]|\\ufdd[0-2]")
NOTED = "k,v\n" + "".join(f"{n},{n}\n" for n in range(9)) + "9,oops\n"


@pytest.mark.parametrize(
    ("arguments", "flags", "keywords"),
    [
        (["split"], "--split", "split="),
        (["skip_rows", 1], "--skip-rows 1", "skip_rows=1"),
        (["append", True], "--append", "append=True"),
        (["header", False], "--no-header", "header=False"),
        (["drop", 'a "b"'], "--drop 'a \"b\"'", r'drop="a \"b\""'),
        (["null", ["-", "n a"]], '--null - --null "n a"', 'null=["-", "n a"]'),
        (["dtype", {"v": "float64"}], "--dtype v=float64", 'dtype={"v": "float64"}'),
        (["split", {"train": 0.8, "val": 0.2}], "--split train=0.8,val=0.2", 'split={"train": 0.8, "val": 0.2}'),
    ],
)
def test_spellings(arguments, flags, keywords):
    assert (as_flags(option(*arguments)), as_keywords(option(*arguments))) == (flags, keywords)


def test_an_error_has_keywords_in_python_and_flags_on_the_command_line():
    write({"t.csv": "a,b\n1,2\n3\n4,5\n"})
    with pytest.raises(SourceError) as caught:
        convert("t.csv")
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert error.args == (error.problem, error.hint) and error.hint.endswith("Nothing was written.")
        for text in (error.hint, str(error), repr(error)):
            assert 'on_error="skip"' in text and "--" not in text and not MARKER.search(text)
        assert run("convert", "t.csv").stderr == "Error: {}\n  {}\n".format(*error._with_flags)
        assert "--on-error skip" in error._with_flags[1]


def test_an_import_error_keeps_both_spellings_when_pickled():
    error = pickle.loads(pickle.dumps(MissingDependencyError(option("scheduler"))))
    assert (str(error), error._with_flags) == ("scheduler=", ("--scheduler", ""))


def test_a_bad_value():
    with pytest.raises(UsageError, match="Cannot use shard_mb=-1: "):
        convert(np.arange(3), shard_mb=-1)
    assert "Cannot use --shard-mb -1.0: " in run("convert", "x.npy", "--shard-mb", -1).stderr


def test_notes_and_warnings(caplog):
    write({"t.csv": NOTED + "1,2,3\n"})
    with caplog.at_level(logging.INFO, "npy2tfrec"), pytest.warns(UserWarning, match="fit shard_mb=1e-05;") as warned:
        manifest = convert("t.csv", shard_mb=1e-5, on_error="skip")
    assert warned[0].filename.endswith("support.py")
    assert 'null=["oops"]' in caplog.text and "--null oops" in manifest.runs[0]["notes"][0]
    shown = [
        run(command, "t.csv", "--on-error", "skip", *flags)
        for command, *flags in (["convert", "--shard-mb", 1e-5, "--json"], ["inspect"], ["inspect", "--json"])
    ]
    assert "fit --shard-mb 1e-05;" in shown[0].stderr and "--null oops" in shown[0].stderr
    assert all("--null oops" in " ".join(result.stdout.split()) for result in shown)
    written = [data.decode() for name, data in files(".").items() if ".json" in name]
    assert not MARKER.search("".join([caplog.text, *written, *(one.stdout + one.stderr for one in shown)]))


def test_a_resumed_run_has_both_spellings_of_its_notes(caplog):
    write({"t.csv": NOTED})
    with (
        mock.patch("npy2tfrec._convert.steps.describing.assemble", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        npy2tfrec.convert("t.csv", "data")
    left = "".join(data.decode() for name, data in files("data").items() if ".json" in name)
    assert "oops" in left and not MARKER.search(left)
    with caplog.at_level(logging.INFO, "npy2tfrec"):
        manifest = npy2tfrec.convert("t.csv", "data", resume=True)
    assert 'null=["oops"]' in caplog.text and "--null oops" in manifest.runs[0]["notes"][0]


@pytest.mark.parametrize("name", ["--drop", "drop=", either("one", "other"), "\ufdd1"], ids=ascii)
def test_the_name_of_a_column_is_never_rewritten(name):
    with pytest.raises(SourceError) as caught:
        convert({name: np.zeros(2, "V2")})
    assert json.loads(re.search(r'Column (".*?") cannot', caught.value.problem)[1]) == name
    assert ast.literal_eval(re.search(r'with drop=(".*")\.', caught.value.hint)[1]) == name


def test_a_path_cannot_pass_for_an_option():
    with pytest.raises(SourceError, match=r"\\ufdd0one\\ufdd1other\\ufdd2"):
        convert("\ufdd0one\ufdd1other\ufdd2.csv")


def test_no_message_outside_the_command_line_has_a_flag_written_in():
    found = []
    for path in Path(npy2tfrec.__file__).parent.rglob("*.py"):
        nodes = [] if "_cli" in path.parts else list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        allowed = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "either":
                allowed.update(ast.walk(node.args[0]))
        texts = (node for node in nodes if isinstance(node, ast.Constant) and node not in allowed)
        found += [f"{path}:{node.lineno}" for node in texts if re.search("--[a-z]", str(node.value))]
    assert not found
