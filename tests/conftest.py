"""Options of the test run, and the fixtures that every folder shares."""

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


TESTS = Path(__file__).resolve().parent

# The core tests run on every system and on the oldest stack, with the "test" extra alone. They are all but the files
# below, which need another library, a server, a Unix shell or a recent stack. A marker would not do, because pytest
# must import a file to see its markers.
OUTSIDE_CORE = [
    "cli/test_commands.py",
    "cli/test_dry_run.py",
    "cli/test_media_output.py",
    "codec/test_protobuf.py",
    "convert/test_cluster.py",
    "export/test_tfds_and_dali.py",
    "format/test_reprs.py",
    "frameworks/test_adapters.py",
    "frameworks/test_trainers.py",
    "options/test_keywords.py",
    "project/test_docs.py",
    "project/test_examples.py",
    "project/test_samples.py",
    "sampling/test_read_plan.py",
    "sources/discovery/test_folders.py",
    "sources/discovery/test_split_names.py",
    "sources/formats/test_csv_properties.py",
    "sources/formats/test_own_datasets.py",
    "sources/formats/test_tfrecords.py",
    "sources/memory/test_engines.py",
    "sources/memory/test_huggingface.py",
    "sources/memory/test_python_values.py",
    "sources/memory/test_sliced_arrays.py",
    "sources/test_damaged_sources.py",
    "sources/test_plugins.py",
    "storage/test_buckets.py",
    "storage/test_google_storage.py",
]


def pytest_addoption(parser):
    parser.addoption("--core", action="store_true", help="only the tests that run on every system and stack")
    parser.addoption("--slow", action="store_true", help="also the tests that are marked as slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("it runs with --slow")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("--core") and collection_path.resolve() in [TESTS / name for name in OUTSIDE_CORE]:
        return True
    return None  # False would overrule pytest's own reasons to ignore a path.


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
    default = TESTS.parents[1] / "shared" / "samples"
    folder = Path(os.environ.get("NPY2TFREC_SAMPLES", default))
    if not folder.is_dir():
        pytest.skip("no sample files")
    return folder
