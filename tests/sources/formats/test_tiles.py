"""`--tile`: the tiles are NumPy's slices, and one picture's tiles share a split."""

import json

import numpy as np
import pytest
from flaky_proxy import LOOPBACK_CLUSTER
from pictures import encoded, noise, save
from PIL import Image
from support import convert, files, folder_of, part_size, refusal, run, write

import npy2tfrec

HALVES = {"train": 0.5, "val": 0.5}


def expected_tiles(picture, size, overlap=0):
    """Return a picture's tiles by their offsets."""
    padding = [(0, max(0, side - length)) for side, length in zip(size, picture.shape, strict=False)]
    picture = np.pad(picture, padding + [(0, 0)] * (picture.ndim - len(size)))
    starts = [
        sorted({min(start, length - side) for start in range(0, length, side - overlap)})
        for side, length in zip(size, picture.shape, strict=False)
    ]
    offsets = np.stack(np.meshgrid(*starts, indexing="ij"), -1).reshape(-1, len(size)).tolist()
    return {tuple(offset): picture[tuple(map(slice, offset, np.add(offset, size)))] for offset in offsets}


def id_of(row):
    value = row["id"] if "id" in row else row["path_file"]
    return value.decode() if isinstance(value, bytes) else int(value)


def all_rows(manifest):
    return [row for split in manifest.splits for row in npy2tfrec.rows(manifest, split, names_of(manifest))]


def names_of(manifest):
    return [feature.name for feature in manifest.features]


def assert_tiles(manifest, name, pictures, size, overlap=0):
    rows = all_rows(manifest)
    expected = {
        (key, offset): tile
        for key, picture in pictures.items()
        for offset, tile in expected_tiles(picture, size, overlap).items()
    }
    assert sorted((id_of(row), tuple(row["offset"].tolist())) for row in rows) == sorted(expected)
    for row in rows:
        tile = expected[id_of(row), tuple(row["offset"].tolist())]
        assert row[name].shape[: len(size)] == size
        np.testing.assert_array_equal(row[name].squeeze(), tile.squeeze())


def split_of_each(manifest):
    """Return each picture's split, which all its tiles must have."""
    splits = {}
    for split in manifest.splits:
        for row in npy2tfrec.rows(manifest, split, manifest.ids):
            assert splits.setdefault(id_of(row), split) == split
    return splits


def photos(root="photos", numbers=range(16), prefix=""):
    """Save pictures whose first tile is blank."""
    made = {f"cat/{prefix}{number}.png": noise(8, 10, number) for number in numbers}
    for name, pixels in made.items():
        pixels[:4, :4] = 0
        save(f"{root}/{name}", pixels)
    return made


@pytest.mark.parametrize("overlap", [0, 1, 3])
def test_a_folder_of_images(overlap):
    made = {"cat/a.png": noise(9, 13), "cat/b.png": noise(4, 5), "dog/c.png": noise(2, 12), "dog/d.png": noise(1, 2)}
    for name, pixels in made.items():
        save(f"photos/{name}", pixels)
    manifest = convert("photos", tile="4,5", tile_overlap=overlap)
    assert manifest.ids == ("id", "offset")
    assert_tiles(manifest, "image", made, (4, 5), overlap)
    assert all(row["label"].decode() == id_of(row)[:3] for row in all_rows(manifest))


def test_the_last_tile_moves_inward():
    manifest = convert({"x": np.zeros((1, 4, 10))}, tile=(4, 4))
    assert [row["offset"].tolist() for row in all_rows(manifest)] == [[0, 0], [0, 4], [0, 6]]


def test_tiles_of_a_rotated_jpeg_are_upright():
    save("photos/cat/a.jpg", noise(16, 24), orientation=6)
    whole = all_rows(convert("photos"))[0]["image"]
    assert whole.shape == (24, 16, 3)
    assert_tiles(convert("photos", tile=(8, 8)), "image", {"cat/a.jpg": whole}, (8, 8))


@pytest.mark.parametrize("extension", ["png", "npy"])
@pytest.mark.parametrize("options", [{}, {"mask_values": "0,255"}, {"resize": 6}])
def test_masks_follow(extension, options):
    images = {"a": noise(12, 20), "b": noise(12, 16)}
    masks = {key: np.where(image[..., 0] > 128, 255, 0).astype("uint8") for key, image in images.items()}
    for key in images:
        save(f"img/{key}.png", images[key])
        save(f"seg/{key}.png", masks[key])
        write({f"seg/{key}.npy": masks[key]})
    sources = {"image": "img/{id}.png", "mask": f"seg/{{id}}.{extension}"}
    options = options | {"label": "mask", "mask": "mask"}
    if "resize" in options:
        images = {id_of(row): row["image"] for row in all_rows(convert(sources, **options))}
        sizes = {key: image.shape[1::-1] for key, image in images.items()}
        masks = {key: np.array(Image.fromarray(mask).resize(sizes[key], Image.NEAREST)) for key, mask in masks.items()}
    if "mask_values" in options:
        masks = {key: mask // 255 for key, mask in masks.items()}
    manifest = convert(sources, tile=(4, 6), **options)
    assert manifest.feature("mask").mask
    assert_tiles(manifest, "image", images, (4, 6))
    assert_tiles(manifest, "mask", masks, (4, 6))


@pytest.mark.parametrize("label", ["depth", None])
def test_an_array_on_an_image_is_not_repeated_whole(label):
    save("img/a.png", noise(8, 10))
    write({"depth/a.npy": np.arange(80.0).reshape(8, 10)})
    sources = {"image": "img/{id}.png", "depth": "depth/{id}.npy"}
    assert "mask='depth'" in refusal(sources, label=label, tile=(4, 4)).replace('"', "'")
    manifest = convert(sources, label=label, tile=(4, 4), mask="depth")
    assert_tiles(manifest, "depth", {"a": np.load("depth/a.npy")}, (4, 4))


def test_volumes_of_several_sizes():
    volumes = {"a": np.arange(630.0).reshape(7, 9, 5, 2), "b": np.arange(96.0).reshape(2, 4, 6, 2)}
    masks = {key: (volume[..., 0] % 3).astype("uint8") for key, volume in volumes.items()}
    write({f"x/{key}.npy": volumes[key] for key in volumes} | {f"y/{key}.npy": masks[key] for key in masks})
    manifest = convert({"x": "x/{id}.npy", "y": "y/{id}.npy"}, label="y", tile=(4, 4, 3), tile_overlap=1)
    assert manifest.feature("x").shape == (4, 4, 3, 2)
    assert_tiles(manifest, "x", volumes, (4, 4, 3), 1)
    assert_tiles(manifest, "y", masks, (4, 4, 3), 1)


def test_arrays_are_numbered_across_files_and_appends():
    pictures = np.stack([noise(6, 9, seed) for seed in range(18)])
    write({"parts/0.npy": pictures[:5], "parts/1.npy": pictures[5:12], "later.npy": pictures[12:]})
    with part_size(300):
        manifest = convert("parts/*.npy", tile=(4, 4), split=HALVES)
    assert_tiles(manifest, manifest.inputs[0], dict(enumerate(pictures[:12])), (4, 4))
    manifest = npy2tfrec.convert("later.npy", folder_of(manifest), append=True, split=HALVES)
    assert_tiles(manifest, manifest.inputs[0], dict(enumerate(pictures)), (4, 4))
    assert set(split_of_each(manifest).values()) == set(HALVES)
    with pytest.raises(npy2tfrec.SourceError, match="already has"):
        npy2tfrec.convert("parts/*.npy", folder_of(manifest), append=True, split=HALVES)


@pytest.mark.parametrize("table", ["t.csv", "t.jsonl", "t.parquet"])
def test_a_table_of_paths(table):
    made = photos()
    paths = [f"photos/{name}" for name in made]
    write({"t.csv": "path,y\n" + "".join(f"{path},{y}\n" for y, path in enumerate(paths))})
    write({"t.jsonl": "".join(json.dumps({"path": path, "y": y}) + "\n" for y, path in enumerate(paths))})
    write({"t.parquet": {"path": paths, "y": list(range(16))}})
    with part_size(1000):
        manifest = convert(table, image="path", label="y", tile=(4, 4), split=HALVES, where="y < 14")
    rows = all_rows(manifest)
    image = next(feature.name for feature in manifest.features if feature.media)
    by_id = {id_of(row): made[f"cat/{row['y']}.png"] for row in rows}
    assert len(by_id) == 14 == len(split_of_each(manifest))
    assert_tiles(manifest, image, by_id, (4, 4))


@pytest.mark.parametrize("as_files", [False, True])
def test_a_generator_and_a_writer(as_files):
    pictures = {number: noise(5 + number, 9, number) for number in range(4)}
    rows = [{"x": encoded(pixels, "PNG") if as_files else pixels, "y": 1} for pixels in pictures.values()]
    options = {"tile": (4, 4), "label": "y", "image": "x" if as_files else None}
    assert_tiles(convert(iter(rows), **options), "x", pictures, (4, 4))
    with npy2tfrec.Writer("written", **options) as writer:
        for row in rows:
            writer.write(row)
    assert_tiles(writer.manifest, "x", pictures, (4, 4))


@pytest.mark.parametrize("tile", [None, (4, 4)])
def test_a_bad_file_in_a_table_is_skipped(tile):
    write({"t.parquet": {"x": [b"bad", encoded(noise(4, 8), "PNG")], "y": [0, 1]}})
    manifest = convert("t.parquet", image="x", tile=tile, on_error="skip")
    assert [row["y"] for row in all_rows(manifest)] == ([1, 1] if tile else [1])


def test_the_rows_of_a_text_file_are_numbered():
    masks = np.arange(40 * 24).reshape(40, 4, 6)
    write({"t.jsonl": "".join(json.dumps({"m": mask.tolist()}) + "\n" for mask in masks)})
    write({"t.csv": "m,y\n" + "".join(f'"{mask.tolist()}",1\n' for mask in masks)})
    with part_size(1000):
        assert_tiles(convert("t.jsonl", mask="m", tile=(4, 4)), "m", dict(enumerate(masks)), (4, 4))
        assert_tiles(convert("t.csv", array="m", mask="m", tile=(4, 4)), "m", dict(enumerate(masks)), (4, 4))


def test_a_missing_mask_stays_missing():
    rows = [{"x": noise(4, 8), "y": np.ones((4, 8), "float32")}, {"x": noise(4, 8), "y": None}]
    manifest = convert(iter(rows), tile=(4, 4), mask="y")
    batch = next(iter(npy2tfrec.batches(manifest, batch_size=4, missing="mask")))
    assert batch["y_missing"].reshape(4, -1).all(axis=1).tolist() == [False, False, True, True]


def test_coco_boxes_are_clipped_and_keep_their_classes():
    save("set/a.png", noise(10, 30))
    save("set/b.png", noise(10, 10))
    document = {
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "images": [
            {"id": 1, "file_name": "a.png", "height": 10, "width": 30},
            {"id": 2, "file_name": "b.png", "height": 10, "width": 10},
        ],
        "annotations": [
            {"image_id": 1, "category_id": 1, "bbox": [2, 2, 12, 4]},
            {"image_id": 1, "category_id": 2, "bbox": [12, 0, 8, 10]},
        ],
    }
    write({"set/annotations.json": json.dumps(document)})
    classes = [[b"cat"], [b"cat", b"dog"], [], []]
    boxes = [[[2, 2, 10, 6]], [[0, 2, 4, 6], [2, 0, 10, 10]], [], []]
    for scale, options in [(1, {"tile": (10, 10)}), (2, {"tile": (5, 5), "resize": 5})]:
        rows = all_rows(convert("set/annotations.json", **options))
        assert [row["classes"].tolist() for row in rows] == classes
        assert [(row["boxes"] * scale).tolist() for row in rows] == boxes
    rows = all_rows(convert("set/annotations.json", tile=(10, 10), drop="boxes"))
    assert [row["classes"].tolist() for row in rows] == classes


def test_a_list_that_is_as_long_as_the_boxes_by_chance_stays_whole():
    boxes = [[0, 0, 2, 2], [5, 0, 7, 2]]
    rows = [{"x": noise(4, 8), "boxes": boxes[:count], "tags": [7, 8]} for count in (2, 1)]
    with part_size(1):
        manifest = convert(iter(rows), tile=(4, 4), boxes="boxes")
    assert [row["tags"].tolist() for row in all_rows(manifest)] == [[7, 8]] * 4


@pytest.mark.parametrize("options", [{"split": HALVES}, {"folds": 2}, {"split": HALVES, "drop_duplicates": True}])
def test_pictures_share_a_split_with_their_copies_only(options):
    photos()
    photos(numbers=range(6), prefix="copy")
    manifest = convert("photos", tile=(4, 4), **options)
    splits = split_of_each(manifest)
    assert len(set(splits.values())) == 2
    if "drop_duplicates" in options:
        assert len(all_rows(manifest)) == 16 * 5 + 1
    else:
        assert all(splits[f"cat/{number}.png"] == splits[f"cat/copy{number}.png"] for number in range(6))


@pytest.mark.parametrize("first", [{}, {"split": HALVES, "shuffle": True}])
def test_tiles_are_split_anew_without_being_cut_again(first):
    made = photos() | photos(numbers=range(6), prefix="copy")
    tiled = convert("photos", tile=(4, 4), **first)
    manifest = convert(folder_of(tiled), split={"train": 0.6, "test": 0.4})
    assert_tiles(manifest, "image", made, (4, 4))
    splits = split_of_each(manifest)
    assert {"train", "test"} <= set(splits.values())
    assert all(splits[f"cat/{number}.png"] == splits[f"cat/copy{number}.png"] for number in range(6))
    assert_tiles(convert(folder_of(tiled), like=tiled), "image", made, (4, 4))
    assert "whole pictures" in refusal(folder_of(tiled), tile=(2, 2))


def test_exported_tiles_still_share_a_split():
    made = photos()
    npy2tfrec.export(convert("photos", tile=(4, 4)), "parquet", "exported")
    manifest = convert("exported", split=HALVES)
    assert_tiles(manifest, "image", made, (4, 4))
    assert set(split_of_each(manifest).values()) == set(HALVES)


def test_tiles_without_an_id_are_not_split():
    photos()
    assert "without the id" in refusal(folder_of(convert("photos", tile=(4, 4), drop="id")), split=HALVES)


@pytest.mark.parametrize("options", [{}, {"resize": 8}])
def test_an_append_and_like_cut_the_same_tiles(options):
    made = photos()
    first = convert("photos", tile=(4, 4), tile_overlap=1, split=HALVES, **options)
    later = photos("later", range(16, 32)) | photos("later", range(6), "copy")
    assert_tiles(convert("later", like=first), "image", later, (4, 4), 1)
    manifest = npy2tfrec.convert("later", folder_of(first), append=True, split=HALVES)
    assert_tiles(manifest, "image", made | later, (4, 4), 1)
    splits = split_of_each(manifest)
    assert {splits[f"cat/{number}.png"] for number in range(16, 32)} == set(HALVES)
    assert all(splits[f"cat/{number}.png"] == splits[f"cat/copy{number}.png"] for number in range(6))


def test_a_stratified_split_is_made_before_the_tiles():
    made = photos()
    assert "whole pictures first" in refusal("photos", tile=(4, 4), split=HALVES, stratify="label")
    whole = convert("photos", split=HALVES, stratify="label")
    manifest = convert(folder_of(whole), tile=(4, 4))
    assert split_of_each(manifest) == split_of_each(whole)
    assert_tiles(manifest, "image", made, (4, 4))


def test_a_dataset_of_groups_keeps_them_when_it_is_tiled():
    table = {"x": np.stack([noise(4, 8, seed) for seed in range(32)]), "patient": np.arange(32) // 2}
    whole = convert(table, split=HALVES, group="patient")
    splits = split_of_each(convert(folder_of(whole), tile=(4, 4), split={"train": 0.5, "test": 0.5}))
    assert len(splits) == 32 and all(splits[number] == splits[number + 1] for number in range(0, 32, 2))


def test_a_bad_image_is_skipped():
    made = photos()
    write({"photos/cat/bad.png": "no image"})
    assert_tiles(convert("photos", tile=(4, 4), on_error="skip", split=HALVES), "image", made, (4, 4))


@pytest.mark.parametrize("options", [{"drop": "other"}, {"select": "x,id,offset"}])
def test_a_column_that_is_left_out_is_not_cut(options):
    table = {"other": np.zeros((1, 2, 2)), "x": noise(6, 9)[None]}
    assert "cannot be cut" in refusal(table, tile=(4, 4))
    assert_tiles(convert(table, tile=(4, 4), **options), "x", {0: table["x"][0]}, (4, 4))


def test_what_cannot_be_tiled():
    photos(numbers=[0])
    assert "no other axis" in refusal("photos", tile=(2, 2, 2))
    assert "no array with 2" in refusal({"x": np.zeros((3, 4))}, tile=(2, 2))
    assert "sides are longer" in refusal("photos", tile=(2, 2), tile_overlap=2)


def test_workers_do_not_change_the_bytes():
    photos()
    shards = []
    for workers in (1, 3):
        with part_size(4000):
            manifest = convert("photos", tile=(4, 4), split=HALVES, workers=workers)
        shards.append([data for name, data in files(folder_of(manifest)).items() if ".tfrecord" in name])
    assert shards[0] and shards[0] == shards[1]


def test_the_command_line():
    photos()
    dry = run("inspect", "photos", "--tile", "4,4")
    assert dry.returncode == 0 and "offset" in dry.stdout, dry.stderr
    assert run("convert", "photos", "-o", "out", "--tile", "4,4", "--tile-overlap", "1").returncode == 0
    shown = run("inspect", "out")
    assert shown.returncode == 0 and "144" in shown.stdout, shown.stderr


@pytest.mark.slow
def test_a_cluster():
    distributed = pytest.importorskip("distributed")
    made = photos()
    with (
        distributed.LocalCluster(**LOOPBACK_CLUSTER) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        manifest = convert("photos", tile=(4, 4), split=HALVES, scheduler=client)
    assert_tiles(manifest, "image", made, (4, 4))
    assert split_of_each(manifest) == split_of_each(convert("photos", tile=(4, 4), split=HALVES))
