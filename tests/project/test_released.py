"""The two promises: a program written for a release keeps working, and a dataset written by one keeps opening.

tests/released holds, for each release, a program that uses all that it added to the public interface, the names that it
added, the program's results, and some datasets. A frozen program changes only by an upgrade step that the changelog
lists. Any other failure here is a break, to be mended in src/. A new release adds its own files, and its program to
PROGRAMS.
"""

import ast
import json
import math
import os
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from released import program_1, program_2

import npy2tfrec

PROGRAMS = [program_1, program_2]
# Their results hold NumPy's default integer or a path's separators, which are not the same on Windows.
UNIX_ONLY = {"kinds_of_source", "structures_by_batches", "structures_by_load", "manifest_attributes", "exporting"}
# Scenarios whose names begin like this start processes or convert large inputs.
SLOW_SCENARIOS = ("command_", "cluster", "parts_")


def cases(names_of):
    params = []
    for program in PROGRAMS:
        for name in names_of(program):
            marks = [pytest.mark.slow] if name.startswith(SLOW_SCENARIOS) else []
            params.append(pytest.param(program, name, id=f"{Path(program.__file__).stem}-{name}", marks=marks))
    return params


def frozen_results(program):
    return json.loads(program.RESULTS.read_bytes())


def differences(frozen, found, place="result"):
    """A dict may have gained keys, and a float may be off by float32's rounding. All else must be equal."""
    if isinstance(frozen, dict) and isinstance(found, dict):
        for key, value in frozen.items():
            if key in found:
                yield from differences(value, found[key], f"{place}[{key!r}]")
            else:
                yield f"{place} has lost {key!r}"
    elif isinstance(frozen, list) and isinstance(found, list) and len(frozen) == len(found):
        for position, pair in enumerate(zip(frozen, found, strict=True)):
            yield from differences(*pair, f"{place}[{position}]")
    elif type(frozen) is not type(found) or not (
        math.isclose(frozen, found, rel_tol=1e-6, abs_tol=1e-6) if isinstance(frozen, float) else frozen == found
    ):
        yield f"{place} was {frozen!r:.300}, and is {found!r:.300}"


@pytest.mark.parametrize(
    ("frozen", "found", "count"),
    [
        ({"a": [1, 0.1]}, {"a": [1, 0.1 + 1e-9], "new": 2}, 0),
        ({"a": None, "b": 2}, {"b": 3}, 2),
        ([1], [1, 2], 1),
        ([1, True, 0.1, 2**31], [1.0, 1, 0.1001, 2**31 + 1], 4),
    ],
)
def test_only_new_keys_and_rounding_are_forgiven(frozen, found, count):
    assert len(list(differences(frozen, found))) == count


@pytest.mark.parametrize(("program", "name"), cases(frozen_results))
def test_a_released_program_gives_the_same_results(program, name, request):
    if name in UNIX_ONLY and os.name == "nt":
        pytest.skip("frozen on Unix")
    if name in program.NEED_TENSORFLOW:
        request.getfixturevalue("tf")
    if name in getattr(program, "NEEDS", ()):
        pytest.importorskip(*program.NEEDS[name])
    found = json.loads(json.dumps(program.SCENARIOS[name]()))
    changed = list(differences(frozen_results(program)[name], found))
    assert not changed, "\n".join(changed[:20])


def names_used(program):
    """By the keys of names_N.json: "names", "attributes", each function's keywords, and each command's flags."""
    used = defaultdict(set)
    for node in ast.walk(ast.parse(Path(program.__file__).read_bytes())):
        if isinstance(node, ast.Attribute):
            used["names" if ast.unparse(node.value) == "npy2tfrec" else "attributes"].add(node.attr)
        if not isinstance(node, ast.Call):
            continue
        called = ast.unparse(node.func).rpartition(".")[2]
        used["names"].add(called)
        for function in ("load", "batches") if called == "read" else (called,):
            used[f"{function}()"].update(keyword.arg for keyword in node.keywords)
        if called == "cli":
            command = "npy2tfrec"
            texts = [part.value for part in ast.walk(node.args[0]) if isinstance(part, ast.Constant)]
            for word in " ".join(texts).split():
                used[command].add(word)
                if command == "npy2tfrec" and not word.startswith("-"):
                    command = f"npy2tfrec {word}"
    return used


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: Path(program.__file__).stem)
def test_a_released_program_uses_every_released_name(program):
    released, used = json.loads(program.NAMES.read_bytes()), names_used(program)
    assert [(where, name) for where, names in released.items() for name in names if name not in used[where]] == []
    assert list(program.SCENARIOS) == list(frozen_results(program))


def column(dataset, split, name):
    return np.concatenate(list(npy2tfrec.batches(dataset, split, features=name, label=False, decode=False))).tolist()


def rows_by_split(dataset):
    """The rows' numbers: the feature "n", or for a folder of images the names of the files."""
    manifest = npy2tfrec.read_manifest(dataset)
    if manifest.ids == ("id",):
        return {
            split: [int(Path(id.decode()).stem) for id in column(dataset, split, "id")] for split in manifest.splits
        }
    return {split: column(dataset, split, "n") for split in manifest.splits}


def assert_holds(dataset, program, name, start, stop):
    """The dataset is sound, and has exactly these rows of its source."""
    manifest = npy2tfrec.read_manifest(dataset)
    assert npy2tfrec.verify(manifest).ok
    numbers = [n for rows in rows_by_split(manifest).values() for n in rows]
    assert sorted(numbers) == list(range(start, stop))
    source = program.dataset_rows(name, start, stop).take([n - start for n in numbers])
    for feature in manifest.features:
        found = [value for split in manifest.splits for value in column(manifest, split, feature.name)]
        if feature.time:
            found = np.array(found).astype(f"datetime64[{feature.unit}]").tolist()
        elif feature.dtype == "string":
            found = [value.decode() for value in found]
        assert found == source[feature.name].to_pylist()


DATASETS = cases(lambda program: program.RECIPES)


@pytest.mark.parametrize(("program", "name"), DATASETS)
def test_a_released_dataset_opens_whole(program, name):
    assert_holds(program.DATASETS / name, program, name, 0, program.ROWS)


@pytest.mark.parametrize(("program", "name"), DATASETS)
def test_new_rows_can_be_like_a_released_dataset(program, name):
    old = npy2tfrec.read_manifest(program.DATASETS / name)
    new = npy2tfrec.convert(program.dataset_source(name, 100, 110), "new", like=program.DATASETS / name)
    assert (new.features, new.labels, new.ids, new.training) == (old.features, old.labels, old.ids, old.training)
    assert_holds(new, program, name, 100, 110)


@pytest.mark.parametrize(("program", "name"), DATASETS)
def test_a_released_dataset_can_be_appended_to(program, name):
    old = npy2tfrec.read_manifest(shutil.copytree(program.DATASETS / name, "copy"))
    before, stop = rows_by_split(old), 2 * program.ROWS
    splitting = ("split", "folds", "stratify", "ordered", "series", "split_column", "group", "seed")
    options = {key: value for key, value in program.RECIPES[name].items() if key in splitting}
    source = program.dataset_source(name, program.ROWS, stop)
    if not options and Path(source).is_file():  # A folder names its own splits.
        options = {"split": next(iter(before))}
    new = npy2tfrec.convert(source, "copy", append=True, **options)
    assert_holds("copy", program, name, 0, stop)
    assert {split: rows[: len(before[split])] for split, rows in rows_by_split("copy").items()} == before
    assert (new.features, new.training) == (old.features, old.training)


def grouped(program):
    return [name for name, recipe in program.RECIPES.items() if "group" in recipe]


def grouped_directly(program):
    """A dataset that was converted again has no run of its own that says how it was grouped."""
    return [name for name in grouped(program) if name not in getattr(program, "CONVERTED_AGAIN", ())]


def assert_appended_rows_join_their_groups(program, name, repeated):
    before = rows_by_split(shutil.copytree(program.DATASETS / name, "copy"))
    homes = {n % program.GROUPS: split for split, rows in before.items() for n in rows}
    options = {key: value for key, value in program.RECIPES[name].items() if key in repeated}
    npy2tfrec.convert(program.dataset_source(name, program.ROWS, 2 * program.ROWS), "copy", append=True, **options)
    found = {n: split for split, rows in rows_by_split("copy").items() for n in rows}
    assert found == {n: homes[n % program.GROUPS] for n in range(2 * program.ROWS)}


@pytest.mark.parametrize(("program", "name"), cases(grouped))
def test_appended_rows_join_their_groups_in_a_released_dataset(program, name):
    assert_appended_rows_join_their_groups(program, name, ("split", "folds", "group", "seed", "drop"))


@pytest.mark.parametrize(("program", "name"), cases(grouped_directly))
def test_an_append_inherits_the_grouping_of_a_released_dataset(program, name):
    assert_appended_rows_join_their_groups(program, name, ("split", "folds"))
