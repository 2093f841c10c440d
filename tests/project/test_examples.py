"""Every example learns. A finite loss would prove nothing, so each is scored on held-out rows."""

import csv
import importlib
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(tf, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda name, *arguments: importlib.import_module(name).main(list(map(str, arguments)))


def test_quickstart_learns(example, capfd):
    assert example("quickstart")["accuracy"] > 0.9
    assert "$ npy2tfrec inspect data" in capfd.readouterr().out
    assert not list(Path().iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "metric", "least"),
    [
        ("signals", "r2", 0.8),
        ("wide_csv", "r2", 0.7),
        ("embeddings", "accuracy", 0.85),
        ("segmentation", "iou", 0.7),
        ("images", "accuracy", 0.9),
        ("photos", "accuracy", 0.9),
        ("table", "accuracy", 0.85),
        ("time_series", "r2", 0.85),
    ],
)
def test_it_learns_and_reports_its_cost(example, name, metric, least):
    metrics = example(name)
    assert metrics[metric] > least
    assert min(metrics["convert_seconds"], metrics["train_seconds"], metrics["peak_memory_mib"]) > 0
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_sounds_of_several_lengths_are_learnt(example):
    pytest.importorskip("soundfile")
    assert example("sounds")["accuracy"] > 0.9


@pytest.mark.slow
def test_seq2seq_learns_from_a_target_a_hundred_times_smaller(example):
    metrics = example("seq2seq")
    assert metrics["accuracy"] > 0.9
    assert metrics["times_smaller"] > 100


@pytest.mark.slow
def test_penguins_are_predicted_by_id(example, samples):
    source = samples / "csv" / "penguins.csv"
    assert example("table", "--csv", source, "--label", "species", "--folder", "work")["accuracy"] > 0.9
    truth, predicted, trained = (
        list(csv.DictReader(Path(path).read_text().splitlines()))
        for path in (source, "work/predictions.csv", "work/train.csv")
    )
    assert len(predicted) + len(trained) == len({row["row_id"] for row in predicted + trained}) == len(truth)
    right = [row["species"] == truth[int(row["row_id"].removeprefix("row"))]["species"] for row in predicted]
    assert sum(right) > 0.9 * len(right)


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")
def test_pytorch_learns_without_tensorflow():
    script = (
        f"import sys; sys.path.insert(0, {str(EXAMPLES)!r}); import pytorch\n"
        "assert pytorch.main([])['accuracy'] > 0.9\n"
        "assert 'tensorflow' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Warning" not in done.stderr
