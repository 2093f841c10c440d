"""The docs' code runs and their links resolve. Running this module writes docs/reference/cli.md."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import click
import numpy as np
import pandas as pd
import pytest
from flaky_proxy import LOOPBACK_CLUSTER, administrator, own_environment
from support import ROOT, run, write

import npy2tfrec
from npy2tfrec._cli.help import SHOWS_ALL
from npy2tfrec._cli.main import cli
from npy2tfrec._options.allow import Check

PAGES = [ROOT / name for name in ("README.md", "CHANGELOG.md", "examples/README.md", "benchmarks/results.md")]
PAGES += sorted((ROOT / "docs").rglob("*.md"))
RECIPES = ROOT / "docs/recipes/training.md"
SCALE = ROOT / "docs/recipes/scale.md"
README = ROOT / "README.md"
HAVE_OWN_TESTS = (README, RECIPES, SCALE)
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

CLI_INTRODUCTION = """\
# Command line

<!-- Generated from --help by `cd tests && python -m project.test_docs`. -->

`python -m npy2tfrec` is the same as `npy2tfrec`. Results go to stdout, and progress, notes and errors to stderr.
The exit status is 1 for bad data, 2 for a wrong call, and 130 after an interruption.

For completion, put this in your shell's startup file. For zsh, write `zsh_source`.

<!-- run by tests/cli/test_commands.py -->
```bash
eval "$(_NPY2TFREC_COMPLETE=bash_source npy2tfrec)"
```
"""


def cli_page():
    """The other commands share their less common flags with convert, so only it has them all here."""
    root = click.Context(cli, info_name="npy2tfrec", terminal_width=110, **cli.context_settings)
    page = CLI_INTRODUCTION
    for name, command in cli.commands.items():
        context = click.Context(command, root, name)
        root.meta.clear()
        if name == "convert":
            root.meta[SHOWS_ALL] = True
        page += f"\n## {name}\n\n```text\n{context.get_help()}\n```\n"
    return page


def test_the_command_reference_is_current():
    assert (ROOT / "docs/reference/cli.md").read_text() == cli_page(), (
        "docs/reference/cli.md is stale. Run: cd tests && python -m project.test_docs"
    )


def test_one_table_lists_every_check():
    listed = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/reference/checks.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(check.value for check in Check)


def blocks(text, *span):
    """Those that the tests run. A comment on the line above excuses one, and says why."""
    for block in FENCE.finditer(text, *span):
        assert block[1] in ("bash", "python", "output", "text")
        excuse = re.search(r"<!-- run by (\S+) -->\n\Z", text[: block.start()])
        assert not excuse or (ROOT / excuse[1]).exists()
        if not excuse and block[1] != "text":
            yield block


def span(text, heading):
    return (
        re.search(rf"^##? {re.escape(heading)}\n.*?(?=^## |\Z)", text, re.MULTILINE | re.DOTALL).span()
        if heading
        else ()
    )


def recipes():
    """On most pages each section stands alone. The others run from top to bottom."""
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        is_whole = page.name in ("python.md", "tfrecords.md")
        headings = [None] if is_whole else re.findall(r"^## (.*)", text, re.MULTILINE)
        found = [heading for heading in headings if any(blocks(text, *span(text, heading)))]
        if not is_whole and any(blocks(text.partition("\n## ")[0])):
            found.append(text[2 : text.index("\n")])
        yield from (pytest.param(page, own, id=f"{page.stem}-{own}") for own in found if page not in HAVE_OWN_TESTS)


def run_code(page, heading=None, languages=("bash", "python", "output"), replacing=("", "")):
    text, namespace = page.read_text(encoding="utf-8").replace(*replacing), {"__name__": "docs"}
    for block in (block for block in blocks(text, *span(text, heading)) if block[1] in languages):
        language, code = block.groups()
        if "from tfrecord." in code:  # Its protobuf definitions clash with TensorFlow's.
            subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
        elif language == "python":
            for name in re.findall(r"(?:import|from) (albumentations|jax|torch)\b", code):
                pytest.importorskip(name)
            lines_before = "\n" * text.count("\n", 0, block.start(2))  # So that a traceback points into the page.
            exec(compile(lines_before + code, str(page), "exec"), namespace)
        elif language == "bash":
            for line in filter(None, code.replace("\\\n", "").splitlines()):
                program, *arguments = shlex.split(line, comments=True)
                done = run(*arguments)
                assert program == "npy2tfrec" and done.returncode == 0, f"{line}\n{done.stderr}"
        else:
            shown = ".*".join(re.escape(" ".join(part.split())) for part in code.split("\n...\n"))
            assert re.search(shown, " ".join((done.stderr + done.stdout).split())), done.stderr + done.stdout
    return namespace


@pytest.mark.slow
@pytest.mark.parametrize(("page", "heading"), list(recipes()))
def test_the_recipe_runs_on_the_sample_files(page, heading, tf, sample_files, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # Importing it would look for a new version on the network.
    run_code(page, heading)


@pytest.fixture
def sample_files():
    runpy.run_path(ROOT / "examples/sample_files.py")["main"]()


@pytest.mark.slow
def test_the_readme_runs_as_typed_in_an_empty_folder():
    commands, output, training, from_arrays = (block[2] for block in blocks(README.read_text(encoding="utf-8")))
    making, converting = map(shlex.split, commands.splitlines())
    assert making[0] == "python" and converting[0] == "npy2tfrec"
    subprocess.run([sys.executable, *making[1:]], check=True)
    done = run(*converting[1:])
    assert done.stderr + done.stdout == output
    program = f"{training}\n{from_arrays}\nprint(model.evaluate(val, verbose=0)[1])"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=300)
    assert "Warning" not in done.stderr and "val_accuracy" in done.stdout, done.stderr[-3000:]
    assert float(done.stdout.splitlines()[-1]) > 0.85


def test_keras_treats_the_arguments_of_fit_as_the_docs_say(tf):
    data = npy2tfrec.load((np.ones((64, 2), "float32"), np.ones(64, "float32")), batch_size=8)
    model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    quoted = re.search(r'It fails: "(.*?)"', (ROOT / "docs/getting-started/first-steps.md").read_text())[1]
    with pytest.raises(ValueError, match=re.escape(quoted)):
        model.fit(data, validation_split=0.2, shuffle=False)
    with pytest.warns(UserWarning, match="shuffle"):
        model.fit(data, batch_size=64, verbose=0)
    assert model.optimizer.iterations == 8


@pytest.mark.slow
@pytest.mark.skipif("NPY2TFREC_TEST_S3_ENDPOINT" not in os.environ, reason="NPY2TFREC_TEST_S3_ENDPOINT is not set")
def test_the_bucket_recipe_fills_its_cache(tf, sample_files):
    endpoint = os.environ["NPY2TFREC_TEST_S3_ENDPOINT"]
    with mock.patch.dict(os.environ, own_environment(endpoint), clear=True):
        bucket = f"test-{os.urandom(4).hex()}"
        administrator(endpoint).create_dir(bucket)
        run_code(SCALE, "Buckets", replacing=("my-bucket", bucket))
        administrator(endpoint).delete_dir(bucket)
    assert list(Path("cache").glob("*-shard"))


@pytest.mark.slow
def test_the_cluster_recipe_converts(sample_files):
    import distributed

    command = re.search(r"npy2tfrec convert (\S+) .* -o (\S+) --scheduler (\S+)", SCALE.read_text())
    with distributed.LocalCluster(**LOOPBACK_CLUSTER) as cluster:
        run_code(SCALE, "A Dask cluster", replacing=(command[3], cluster.scheduler_address))
    assert npy2tfrec.read_manifest(command[2]).splits["train"].rows == len(pd.read_csv(command[1]))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def keras(tf):
    tf.keras.utils.set_random_seed(0)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


@pytest.fixture
def points(rng):
    y = np.arange(800) * 3 // 800
    x = rng.normal(rng.normal(size=(3, 20))[y]).astype("float32")
    write({"x.npy": x, "y.npy": y})
    return x, y


@pytest.mark.slow
def test_the_k_fold_recipe_learns_from_each_input(keras, rng):
    city, shop, price = rng.integers(60, size=3000), rng.integers(20, size=3000), rng.normal(80, 20, 3000)
    score = rng.normal(size=60)[city] + rng.normal(size=20)[shop] + (price - 80) / 20
    columns = {"city": [f"c{n}" for n in city], "shop": shop * 37, "price": price}
    pd.DataFrame(columns | {"outcome": np.where(score > np.median(score), "kept", "returned")}).to_csv(
        "orders.csv", index=False
    )
    accuracies = run_code(RECIPES, "K-fold with embeddings")["accuracies"]
    assert len(accuracies) == 3 and min(accuracies) > 0.86  # Any two of the inputs give about 0.8.


@pytest.mark.slow
def test_the_forecasting_recipe_is_right_in_real_units(keras, rng):
    day, store = np.divmod(np.arange(300 * 6), 6)
    units = 500 + 60 * store + 100 * np.sin(2 * np.pi * (day + store) / 7) + rng.normal(0, 5, len(day))
    columns = {"date": np.datetime64("2024-01-01") + day, "store": store, "promo": rng.integers(2, size=len(day))}
    pd.DataFrame(columns | {"units": units.round()})[::-1].to_csv("sales.csv", index=False)
    found = run_code(RECIPES, "Forecasting many series")
    assert found["actual"].shape == (6 * (60 - 14 - 2), 3) and found["actual"].min() > 300
    assert found["error"].max() < 20  # Repeating the last day is off by 55 to 125.
    day, store = np.arange(300, 303), np.arange(6)[:, None]
    ahead = np.array([found["by_store"][number] for number in range(6)])
    assert np.abs(ahead - (500 + 60 * store + 100 * np.sin(2 * np.pi * (day + store) / 7))).max() < 40


@pytest.mark.slow
def test_the_scoring_recipe_scores_a_row_in_another_process(keras, rng):
    age, sex = rng.integers(1, 80, 800), rng.choice(["female", "male"], 800)
    booked = pd.date_range("2024-01-01", periods=800).strftime("%d/%m/%Y")
    fate = np.where((sex == "female") | (age < 8), "saved", "lost")
    pd.DataFrame({"Age": age, "Sex": sex, "Booked": booked, "Fate": fate}).to_csv("passengers.csv", index=False)
    found = run_code(RECIPES, "Scoring in production")
    found["model"].compile(loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    assert found["model"].evaluate(found["val"], verbose=0)[1] > 0.9
    shutil.rmtree("passengers")
    [scoring] = [code for _, code in FENCE.findall(RECIPES.read_text()) if "Preprocessor.load" in code]
    done = subprocess.run([sys.executable, "-c", scoring], capture_output=True, text=True, timeout=300)
    assert done.stdout == "lost\n", done.stderr[-3000:]


@pytest.mark.slow
def test_the_token_recipe_learns_the_tags(torch, rng):
    rows = [rng.integers(100, size=length) for length in rng.lognormal(2, 0.6, 600).astype(int) + 1]
    tags = rng.choice(["LOC", "O", "PER"], 100)
    write({"sentences.parquet": {"words": [[f"w{n}" for n in row] for row in rows], "tags": [tags[r] for r in rows]}})
    assert run_code(RECIPES, "Token classification")["accuracy"] > 0.95


@pytest.mark.slow
def test_the_rare_class_recipe_finds_it(keras, rng):
    fraud = (np.arange(6000) >= 5940).astype(int)
    columns = {"amount": rng.normal(50 + 20 * fraud, 10), "distance": rng.normal(2 * fraud)}
    pd.DataFrame(columns | {"trust": rng.uniform(0.5, 1, 6000), "fraud": fraud}).to_csv("payments.csv", index=False)
    found = run_code(RECIPES, "A rare class")
    assert found["recall"] > 0.8 and found["false_alarms"] < 0.15


@pytest.mark.slow
def test_the_pytorch_recipe_resumes_to_the_weights_of_an_unbroken_run(torch, points):
    """In a process of its own, since this one has threads that a DataLoader must not fork."""
    run_code(RECIPES, "A PyTorch loop that resumes", ["bash"])
    Path("recipe.py").write_text(next(code for _, code in FENCE.findall(RECIPES.read_text()) if "torch.save" in code))
    # Of 3 epochs of 25 steps, it is stopped after step 38, and then again in the pass that resumed at step 35.
    command = [sys.executable, ROOT / "tests/programs/interrupted_loop.py", "recipe.py", "38", "12"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    (unbroken, resumed), (x, y) = json.loads(done.stdout), points
    assert (unbroken.pop("steps"), resumed.pop("steps")) == (75, 75 - 45) and resumed == unbroken
    assert ((x @ np.transpose(resumed["weight"]) + resumed["bias"]).argmax(axis=1) == y).mean() > 0.95


def test_the_keras_recipe_learns(keras, points):
    model = run_code(RECIPES, "Resuming Keras")["model"]
    assert (np.argmax(model(points[0]), axis=1) == points[1]).mean() > 0.95


def test_the_row_shuffle_recipe_gives_the_rest_of_the_epoch(points):
    assert sum(len(y) for _, y in run_code(RECIPES, "Shuffling single rows")["rest"]) == 600


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_relative_links_resolve():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken


def test_every_public_name_option_and_example_is_listed():
    from npy2tfrec._options.load import ReadOptions

    reference, guide = ((ROOT / name).read_text() for name in ("docs/reference/python.md", "examples/README.md"))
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
    (recipe,) = (
        code for _, code in FENCE.findall((ROOT / "docs/recipes/frameworks.md").read_text()) if "def pure_graph" in code
    )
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
    (ROOT / "docs/reference/cli.md").write_text(cli_page())
