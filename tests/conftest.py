import gc
import os

# Before anything imports TensorFlow or reaches for a cloud.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["NO_GCE_CHECK"] = "true"
os.environ["HF_HUB_OFFLINE"] = os.environ["HF_DATASETS_OFFLINE"] = "1"

from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


# They run on every system and on the oldest stack, with the "test" extra alone.
CORE = """
appending arrow_files cache categories columns combining csv_forms csv_misreads csv_types damage data_loss detection
duplicates durability format hdf5 held_out images incomplete_input jsonl keras loading messages missing_values
model_ready numpy_sources parquet platforms rare_classes reading_back released round_trip sampling scaling
silent_faults splits time writer
""".split()  # noqa: SIM905


def pytest_addoption(parser):
    parser.addoption("--core", action="store_true", help="only the tests that run on every system and stack")
    parser.addoption("--slow", action="store_true", help="also the tests that are marked as slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("it runs with --slow")


def pytest_ignore_collect(collection_path, config):
    name = collection_path.stem
    return True if config.getoption("--core") and name.startswith("test_") and name[5:] not in CORE else None


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="module")
def frozen_heap():
    """Old versions of pyarrow search the whole heap in each `read_csv`, which takes long once TensorFlow is loaded."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def tf():
    """TensorFlow with two logical CPUs, which must be set up before its first use."""
    import tensorflow as tf

    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    return tf


@pytest.fixture(scope="session")
def samples():
    """A folder of public sample files that is not part of the project. Tests that use it skip without it."""
    default = Path(__file__).resolve().parents[2] / "shared" / "samples"
    folder = Path(os.environ.get("NPY2TFREC_SAMPLES", default))
    if not folder.is_dir():
        pytest.skip("no sample files")
    return folder
