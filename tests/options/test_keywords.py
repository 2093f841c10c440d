"""What an editor, a type checker and `help()` know of the options."""

import inspect
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

import npy2tfrec
from npy2tfrec._cli.commands import cli
from npy2tfrec._options.typed_dicts import ConvertKeywords, ReadKeywords

SCRIPT = """\
import numpy as np
import npy2tfrec

manifest = npy2tfrec.convert({"x": np.zeros(3)}, "data", label=["y"], split={"train": 0.5, "val": 0.5}, progress=True)
with npy2tfrec.Writer("more", like=manifest, compression="gzip", pack={"x": ["a"]}) as writer:
    writer.write({"x": 1})
rows: int = writer.manifest.splits["train"].rows + len(npy2tfrec.batches(manifest, missing="mean", encode="labels"))
npy2tfrec.convert("x.npy", shard_md=1)  # wrong
npy2tfrec.convert("x.npy", shard_mb="large")  # wrong
npy2tfrec.Writer("data", compression="zip")  # wrong
npy2tfrec.batches("data", batchsize=3)  # wrong
npy2tfrec.load("data", shuffle="false")  # wrong
npy2tfrec.conver("x.npy")  # wrong
"""


@pytest.mark.slow
def test_strict_mypy_catches_a_misspelt_option_and_a_wrong_type():
    Path("script.py").write_text(SCRIPT)
    large = "pandas.*,pyarrow.*,tensorflow.*,keras.*,torch.*,accelerate.*,jax.*,distributed.*,matplotlib.*"
    Path("mypy.ini").write_text(f"[mypy]\n[mypy-{large}]\nfollow_imports = skip\n")
    done = subprocess.run([sys.executable, "-m", "mypy", "--strict", "script.py"], capture_output=True, text=True)
    found = {tuple(line.split(":")[:2]) for line in done.stdout.splitlines() if ": error:" in line}
    wrong = {("script.py", str(n)) for n, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith("# wrong")}
    assert found == wrong, done.stdout


def test_the_typed_dicts_are_current():
    script = runpy.run_path(str(ROOT / "scripts/write_typed_dicts.py"))
    assert script["TARGET"].read_text() == script["module_source"](), "Run scripts/write_typed_dicts.py."


def keywords(function):
    return [p.name for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY]


def test_the_keywords_are_the_flags():
    flags = {option.name for option in cli.commands["convert"].params} - {
        "sources",
        "output",
        "as_json",
        "help_all",
        "quiet",
    }
    assert set(ConvertKeywords.__annotations__) == flags
    assert keywords(npy2tfrec.convert) == keywords(npy2tfrec.Writer) == ["progress", *ConvertKeywords.__annotations__]
    assert keywords(npy2tfrec.load) == keywords(npy2tfrec.batches) == list(ReadKeywords.__annotations__)


FUNCTIONS = [name for name in npy2tfrec.__all__ if name.islower() and name != "transforms"]


@pytest.mark.parametrize("name", [*FUNCTIONS, "Writer", "Source"])
def test_help_describes_every_argument(name):
    function = getattr(npy2tfrec, name)
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.annotation is not parameter.empty
        assert f"\n    {parameter.name}: " in inspect.getdoc(function).partition("Args:")[2]
