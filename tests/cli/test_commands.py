"""The command line, as a newcomer meets it."""

import datetime
import fcntl
import importlib.metadata
import json
import os
import pty
import re
import shlex
import signal
import struct
import subprocess
import sys
import termios
import warnings
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import run

import npy2tfrec
from npy2tfrec._cli.main import main
from npy2tfrec._options.convert import Options
from npy2tfrec._options.declaration import declarations

COMMAND = [sys.executable, "-m", "npy2tfrec"]
ROWS = 60
ODD = "[red]$\\frac$[/b]\x1b[2J\n"
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command in this process, on an 80-column screen, and checks its exit status."""
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def call(line, *more, status=0):
        monkeypatch.setattr(sys, "argv", ["npy2tfrec", *shlex.split(line), *more])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert ended.value.code == status, out + err
        return SimpleNamespace(out=out, err=err, words=" ".join(out.split()))

    return call


def table(**columns):
    pq.write_table(pa.table(columns), "t.parquet")


def cycle(*values):
    return [values[row % len(values)] for row in range(ROWS)]


@pytest.fixture
def pets():
    lines = [
        f"{row},{'' if row == 3 else row / 2},{'ab'[row % 2]},{('cat', 'dog')[row % 3 == 0]}" for row in range(ROWS)
    ]
    Path("pets.csv").write_text("\n".join(["age,kg,home,kind", *lines]))


@pytest.fixture
def data(pets):
    return npy2tfrec.convert("pets.csv", "data", label="kind", split="train=0.8,val=0.2", stratify="kind")


@pytest.fixture
def mixed():
    start = datetime.datetime(2020, 1, 1, 1, 2, 3, 456)
    table(
        when=pa.array([start + datetime.timedelta(hours=row) for row in range(ROWS)], pa.timestamp("us", "Asia/Tokyo")),
        day=cycle(datetime.date(2020, 1, 1), datetime.date(2021, 2, 3)),
        took=cycle(datetime.timedelta(seconds=90), datetime.timedelta(0)),
        tokens=cycle([1, 2, 3], []),
        words=cycle(["a"], ["a", "b"]),
        blob=cycle(b"\xff", b""),
        same=cycle(7),
        wild=cycle(1.5, float("inf"), float("nan"), 2.5),
        nothing=pa.array(cycle(None), pa.float64()),
        y=cycle(1, 2, 3),
        **{ODD: cycle(ODD, "b"), "long name " * 9: 1e9 + np.arange(ROWS) / 7},
    )
    return npy2tfrec.convert("t.parquet", "mixed", label="y")


def fits(text):
    return all(len(line) <= 80 for line in text.splitlines() if not line.startswith("Load it"))


def test_convert_sums_up_on_stdout_and_notes_on_stderr(cli, pets):
    done = cli("convert pets.csv --label kind --split train=0.8,val=0.2 --stratify kind")
    assert done.out.startswith("pets_tfrecords: 60 rows in 2 shards")
    for part in ("train 48, val 12", "kg (float64)", "1 cell: kg 1", "train: cat (32), dog (16)", "encode=True"):
        assert part in done.out
    assert done.err == 'Detected in pets.csv: delimiter ",", a header, utf-8.\n'


@pytest.mark.parametrize("line", ["convert pets.csv -q", "--quiet convert pets.csv", "verify data -q"])
def test_quiet_says_nothing(cli, data, line):
    done = cli(line)
    assert done.out + done.err == ""


def pasted(text):
    """What the load line gives, through the loader that takes the same options without TensorFlow."""
    line = text.partition("Load it with: ")[2].splitlines()[0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert list(eval(line, {"npy2tfrec": SimpleNamespace(load=npy2tfrec.batches)}))
    return line


@pytest.mark.parametrize(
    ("columns", "flags", "ending"),
    [
        ({"x": cycle(1, 2)}, "", "shuffle=True)"),
        ({"x": cycle(1, 2)}, "--label x", "label=False)"),
        ({"x": cycle(1, 2)}, "--id x", 'features=["x"])'),
        ({"x": cycle(1, 2)}, "--split a=0.5,b=0.5", '"a", batch_size=32)'),
        ({"x": cycle(1, None)}, "", 'missing="mean")'),
        ({"x": cycle(1.0, float("nan"))}, "", 'missing="mean")'),
        ({"x": cycle(2**60 + 1, None)}, "", 'missing="mask")'),
        ({"x": cycle([1], [1, 2])}, "", "pad=True)"),
        ({"x": cycle("a", "b"), "y": cycle(0, 1)}, "--label y", "encode=True)"),
        ({"x": cycle("a", "b"), "y": cycle("c", "d")}, "--label y --no-stats", "shuffle=True)"),
        ({"x": cycle(1, 2), "y": cycle("c", None)}, "--label y", "label=False, encode=True)"),
        ({"x": cycle(b"a", b"b"), "z": cycle(1, 2)}, "", "shuffle=True)"),
        ({"x": [f"n{row}" for row in range(ROWS)], "z": cycle(1, 2)}, "", "shuffle=True)"),
        ({"x": cycle([0, 1], [1, 0]), "z": cycle(1, 2)}, "--one-hot x --label x", "shuffle=True)"),
    ],
)
def test_the_load_line_works_as_pasted(cli, columns, flags, ending):
    table(**columns)
    line = pasted(cli(f"convert t.parquet -o data {flags}").out)
    assert line.endswith(ending)
    assert pasted(cli("inspect data").out) == line


def test_the_load_line_of_new_rows_with_an_unseen_class(cli, data):
    Path("new.csv").write_text("age,kg,home,kind\n1,2,a,fish\n")
    assert "shuffle" not in pasted(cli("convert new.csv --like data").out)


@pytest.mark.parametrize("stem", ['it\'s "a" $HOME\\n', "a[1]*", "\x1b[2J\n\x7f", "é雪😀\u202e", "\udcff", "~", "-x"])
def test_odd_file_names_are_shown_safely_and_load(cli, stem):
    Path(f"{stem}.csv").write_text("a,b\n1,2\n")
    done = cli("convert --", f"./{stem}.csv")
    assert not CONTROLS.search(done.out + done.err)
    pasted(done.out)


@pytest.mark.parametrize("extra", [{}, {"x": cycle("a", "b")}, {"gap": cycle(1, None)}, {"v": cycle([1, 2], [3, 4])}])
def test_size_advice_works_as_pasted_and_is_true(cli, extra):
    table(**{f"f{column}": cycle(-3, 9) for column in range(192)}, y=cycle(0.5, 1.5), **extra)
    flags, ratio = re.search(
        r"smaller (.*) would make the shards (\S+)", cli("convert t.parquet --label y -o a").words
    ).groups()
    assert "smaller" not in cli(f"convert t.parquet --label y -o b {flags}").out
    before, after = (npy2tfrec.read_manifest(folder).splits["train"].bytes for folder in "ab")
    assert before / after == pytest.approx(float(ratio), rel=0.1)


def test_a_wide_table_fits_a_screen_and_keeps_its_label(cli):
    table(**{f"f{column}": cycle(-3, 9) for column in range(192)}, RESULT=cycle(0.5, 1.5))
    assert fits(cli("convert t.parquet --label RESULT -o data").out)
    done = cli("inspect data --head 3")
    assert fits(done.out)
    assert len(done.out.splitlines()) < 55
    for part in ("RESULT (label) float64 0.5 1.5 1 0.5", "172 more features", "f11 RESULT"):
        assert part in done.words


def test_every_kind_of_feature_is_readable_in_80_columns(cli, mixed):
    done = cli("inspect mixed --head 2")
    assert fits(done.out)
    assert not CONTROLS.search(done.out)
    for part in ("2020-01-01T01:02:03Z", "day date[D] 2020-01-01 2021-02-03", "0:01:30", "tokens int64 ? 1 3"):
        assert part in done.words
    assert r"[red]$\frac$[/b]\x1b[2J\n" in done.out
    assert "[1, 2, 3]" in done.out


def test_inspect_warns_of_what_hurts_training(cli, mixed):
    nan, infinite, constant, empty, label = json.loads(cli("inspect mixed --json").out)["warnings"]
    assert [text.rpartition(": ")[2] for text in (nan, infinite, constant, empty)] == [
        '"wild".',
        '"wild".',
        '"same".',
        '"nothing".',
    ]
    assert "starts at 1" in label
    assert cli("inspect mixed").out.count("Warning:") == 5


def test_a_constant_member_of_a_pack_is_named(cli):
    table(a=cycle(1, 2), b=cycle(5))
    cli("convert t.parquet --pack x -o data")
    assert 'nothing to learn from: "b".' in cli("inspect data").words


def test_batch_size_compares_a_batch_with_the_whole(cli):
    npy2tfrec.convert({"x": np.zeros((1024, 256), np.float32)}, "data")
    out = cli("inspect data --batch-size 8").out
    assert "takes 1.0 MiB; a batch of 8 takes 8.0 KiB" in out
    assert "model's own memory" in out
    memory = json.loads(cli("inspect data/manifest.json --batch-size 8 --json").out)["memory"]
    assert memory == {"batch_size": 8, "batch_bytes": 8192, "whole_bytes": 2**20}


def test_json_is_strict(cli, mixed, pets):
    def strict(line):
        return json.loads(cli(line).out, parse_constant=pytest.fail)

    head = strict("inspect mixed --json --head 1000")["head"]
    assert len(head) == ROWS
    assert [(row["wild"], row["tokens"], row["nothing"]) for row in head[1:3]] == [
        ("inf", [], None),
        ("nan", [1, 2, 3], None),
    ]
    assert strict("convert pets.csv --json")["splits"]["train"]["rows"] == ROWS
    assert strict("verify mixed --json")["ok"]
    assert strict("inspect t.parquet --json")["command"] == "npy2tfrec convert t.parquet"


@pytest.mark.slow
def test_plots_of_tables_and_images(cli, mixed, data):
    image = pytest.importorskip("matplotlib.image")
    red = np.zeros((3, 12, 16, 3), np.uint8) + np.uint8([255, 0, 0])
    npy2tfrec.convert({"photo": red, "volume": np.ones((3, 8, 8, 8))}, "images")
    for name in ("mixed", "data", "images"):
        assert f"Drew {name}.png." in cli(f"inspect {name} --plot {name}.png").out
    assert (image.imread("images.png")[..., :3] == [1, 0, 0]).all(axis=-1).sum() > 10_000


def test_verify_names_the_damaged_shard(cli, data):
    assert cli("verify data").out.startswith("OK: 60 rows in 2 shards")
    shard = Path(data.shard_paths("val")[0])
    shard.write_bytes(shard.read_bytes()[:-1])
    assert f"{shard.name} (rows 0 to 11 of val)" in cli("verify data", status=1).out
    assert json.loads(cli("verify data --json", status=1).out)["damage"][0]["rows"] == 12
    assert shard.name in cli("inspect data --split val --head 12", status=1).err


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("convert absent.npy", 1, "absent.npy does not exist"),
        ("convert pets.csv --format npy", 1, "pets.csv"),
        ("verify .", 1, "no dataset"),
        ("inspect data --plot no/such.png", 1, "no/such.png"),
        ("convert", 2, "Missing argument"),
        ("convert pets.csv --lable kind", 2, "--label"),
        ("convert pets.csv --label knd", 2, 'Did you mean "kind"'),
        ("convert pets.csv --shard-mb 0", 2, "--shard-mb"),
        ("convert pets.csv -o data", 2, "--overwrite"),
        ("inspect data --split vall", 2, 'Did you mean "val"'),
        ("inspect data --label age", 2, "for sources"),
        ("inspect data --plot a.jpg", 2, ".png"),
        ("inspect pets.csv --plot a.png", 2, "Convert it first"),
        ("export data --to excel", 2, "tfds"),
    ],
)
def test_errors_and_their_statuses(cli, data, line, status, message):
    if "--plot" in line:
        pytest.importorskip("matplotlib")
    done = cli(line, status=status)
    assert message in done.err
    assert done.out == ""


def test_an_interrupt_says_how_to_go_on(cli, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("npy2tfrec._convert.convert.run_conversion", interrupted)
    assert 'npy2tfrec convert --resume -- "a b.csv"' in cli("convert -- 'a b.csv'", status=130).err


def test_version_and_help(cli):
    assert cli("--version").out == f"npy2tfrec {importlib.metadata.version('npy2tfrec')}\n"
    for command in ("", "convert", "inspect", "verify", "index", "export"):
        text = cli(f"{command} -h").out
        assert fits(text) and text.count("\n") <= 30


def test_help_all_lists_every_flag(cli):
    brief, whole = (set(re.findall(r"--[a-z0-9-]+", cli(f"convert {flag}").out)) for flag in ("--help", "--help-all"))
    assert {"--label", "--split", "--help-all"} < brief < whole
    assert whole >= {f"--{name.replace('_', '-')}" for name in declarations(Options)}


def test_the_summary_says_if_there_is_no_label(cli, pets):
    assert "label     none" in cli("convert pets.csv -o a").out
    assert "label     none" not in cli("convert pets.csv --label kind -o b").out


@pytest.mark.parametrize(
    ("words", "expected"),
    [("ins", "plain,inspect"), ("convert --shar", "plain,--shard-mb"), ("convert --like d", "file,d")],
)
def test_shell_completion(cli, monkeypatch, words, expected):
    monkeypatch.setenv("_NPY2TFREC_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"npy2tfrec {words}")
    monkeypatch.setenv("COMP_CWORD", str(len(words.split())))
    assert cli("").out.split() == [expected]


def on_a_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    env = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "COLUMNS")} | {"TERM": "xterm"} | variables
    shown = b""
    with subprocess.Popen([*COMMAND, *arguments], stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0, shown
    return shown.decode()


def test_a_terminal_gets_a_progress_bar_and_style_unless_no_color(pets):
    assert "%|" in on_a_terminal("convert", "pets.csv", "-o", "data")
    assert "\x1b[1m" in on_a_terminal("inspect", "data")
    assert "\x1b" not in on_a_terminal("inspect", "data", NO_COLOR="1")


def test_an_ascii_terminal(mixed):
    done = run("inspect", "mixed", "--head", 1, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr, done.stdout.isascii()) == (0, "", True)


def test_output_that_goes_nowhere_gives_no_traceback(data):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, "inspect", "data"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.stderr == b""
    line = shlex.join([*COMMAND, "inspect", "data"])
    done = subprocess.run(f"{line} >&-", shell=True, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    if Path("/dev/full").exists():
        done = subprocess.run(f"{line} >/dev/full", shell=True, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (1, "Error: [Errno 28] No space left on device\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "convert pets.csv --label kind --split train=0.8,val=0.2 --stratify kind",
        "convert x.npy",
        "convert t.parquet",
        "inspect data --head 2",
        "inspect mixed --head 2",
        "inspect pets.csv",
    ],
)
def test_commands_import_neither_tensorflow_nor_pandas(data, mixed, line):
    np.save("x.npy", np.zeros((4, 2)))
    done = run(*line.split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert done.returncode == 0
    assert "click" in imported
    assert not imported & {"tensorflow", "pandas", "matplotlib"}


@pytest.mark.parametrize(
    ("labels", "are_classes"), [(range(100, 112), False), ([0, 1, 2], True), ([100, 200] * 3, True)]
)
def test_numbers_that_do_not_repeat_are_not_listed_as_classes(labels, are_classes):
    Path("prices.csv").write_text("x,close\n" + "".join(f"0.5,{label}\n" for label in labels))
    result = run("convert", "prices.csv", "--label", "close", "-o", "prices")
    assert ("  classes " in result.stdout + result.stderr) == are_classes
