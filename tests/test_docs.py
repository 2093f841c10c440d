"""The docs' code runs and their links resolve. Run this file as a script to write docs/cli.md."""

import importlib.util
import re
import shlex
from pathlib import Path

import click
import numpy as np
import pytest
from support import run

import npy2tfrec
from npy2tfrec._cli.main import cli

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

CLI_INTRODUCTION = """\
# Command line

<!-- Generated from --help by `python tests/test_docs.py`. -->

`python -m npy2tfrec` is the same as `npy2tfrec`. Results go to stdout; progress, notes and errors go to
stderr. `NO_COLOR` turns styles off. For recipes see the [guide](guide.md).

| Exit status | Meaning |
|---|---|
| 0 | Done. |
| 1 | Bad data, a failed check, or a disk or bucket that refused. |
| 2 | A wrong call. |
| 130 | Interrupted. `convert` prints the command that continues. |

For completion, put the line for your shell in its startup file:

```sh
eval "$(_NPY2TFREC_COMPLETE=bash_source npy2tfrec)"  # bash
eval "$(_NPY2TFREC_COMPLETE=zsh_source npy2tfrec)"   # zsh
_NPY2TFREC_COMPLETE=fish_source npy2tfrec | source   # fish
```
"""


def cli_page():
    root = click.Context(cli, info_name="npy2tfrec", terminal_width=96, **cli.context_settings)
    contexts = [root, *(click.Context(command, root, name) for name, command in cli.commands.items())]
    return CLI_INTRODUCTION + "".join(f"\n## {c.info_name}\n\n```text\n{c.get_help()}\n```\n" for c in contexts)


def test_the_command_reference_is_current():
    assert (ROOT / "docs/cli.md").read_text() == cli_page(), "docs/cli.md is stale. Run: python tests/test_docs.py"


def needs_an_absent_package(code):
    return any(not importlib.util.find_spec(name) for name in re.findall(r"(?:import|from) (jax|torch)\b", code))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs(page, tf):
    """Blocks marked py, sh, console or text are only for reading."""
    text, namespace = page.read_text(), {"__name__": "docs"}
    for block in FENCE.finditer(text):
        language, code = block.groups()
        if language == "python" and not needs_an_absent_package(code):
            lines_before = "\n" * text.count("\n", 0, block.start(2))  # So that a traceback points into the page.
            exec(compile(lines_before + code, str(page), "exec"), namespace)
        elif language == "bash" and page.name == "guide.md":
            for line in re.findall(r"^npy2tfrec (.*)", code.replace("\\\n", ""), re.MULTILINE):
                done = run(*shlex.split(line, comments=True))
                assert done.returncode == 0, f"npy2tfrec {line}\n{done.stderr}"


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_every_public_name_option_and_example_is_listed():
    from npy2tfrec._options.load import ReadOptions

    reference, guide = ((ROOT / "docs" / name).read_text() for name in ("python.md", "guide.md"))
    options = [f"`{name}={value!r}`".replace("'", '"') for name, value in vars(ReadOptions()).items()]
    methods = [name for name in vars(npy2tfrec.Manifest) if not name.startswith("_")]
    assert not [text for text in (*options, *(f"`{n}" for n in npy2tfrec.__all__ + methods)) if text not in reference]
    assert {path.name for path in (ROOT / "examples").glob("*.py") if path.name not in guide} == {"common.py"}


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_the_pure_graph_recipe_serialises_and_gives_the_values_of_load(tf, compression):
    rng = np.random.default_rng(0)
    sources = {"x": rng.random((100, 3, 2)), "y": np.arange(100), "text": np.array(["a", "bc"] * 50)}
    manifest = npy2tfrec.convert(sources, "data", label="y", shard_mb=0.002, compression=compression)
    assert len(manifest.shard_paths()) > 1
    (recipe,) = (code for _, code in FENCE.findall((ROOT / "docs/guide.md").read_text()) if "def pure_graph" in code)
    namespace = {"parser": npy2tfrec.parser, "read_manifest": npy2tfrec.read_manifest}
    exec(recipe, namespace)
    dataset = namespace["pure_graph"]("data", "train", 32)

    serialised = dataset._as_serialized_graph(external_state_policy=tf.data.experimental.ExternalStatePolicy.FAIL)
    assert b"ParseExample" in serialised.numpy()
    assert b"PyFunc" not in serialised.numpy()
    revived = tf.data.experimental.from_variant(tf.raw_ops.DatasetFromGraph(graph_def=serialised), dataset.element_spec)
    expected = npy2tfrec.load("data", label=False)
    np.testing.assert_equal(list(revived.as_numpy_iterator()), list(expected.as_numpy_iterator()))


if __name__ == "__main__":
    (ROOT / "docs/cli.md").write_text(cli_page())
