"""A file of arrays for each row: NPY and NPZ samples, NIfTI, TIFF, and a table that is joined to them by id."""

from pathlib import Path

import numpy as np
import pytest
from support import by_split, convert, lists, part_size, refusal, same_bits, write

import npy2tfrec


def volume(seed, shape=(4, 5, 6), dtype="int16"):
    return np.random.default_rng(seed).integers(0, 100, shape).astype(dtype)


def rows(manifest, split=None):
    return list(npy2tfrec.rows(manifest, split))


@pytest.fixture
def nibabel():
    return pytest.importorskip("nibabel")


@pytest.fixture
def save_nifti(nibabel):
    def save(files):
        for name, voxels in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), name)

    return save


@pytest.fixture
def save_tiff():
    tifffile = pytest.importorskip("tifffile")

    def save(name, pixels, **options):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(name, pixels, **{"photometric": "minisblack"} | options)

    return save


def test_class_folders_of_npy_files_have_two_readings():
    paths = [f"{split}/{kind}/{kind}{n}.npy" for split in ("test", "train") for kind in ("cat", "dog") for n in (1, 2)]
    write({f"d/{path}": volume(seed, (3, 2)) for seed, path in enumerate(paths)})
    message = refusal("d")
    assert 'format="samples"' in message and 'format="npy"' in message
    manifest = convert("d", format="samples")
    assert list(manifest.labels) == ["label"]
    assert by_split(manifest)["test"] == {
        "x": [volume(seed, (3, 2)).tolist() for seed in range(4)],
        "label": ["cat", "cat", "dog", "dog"],
        "id": paths[:4],
    }
    assert convert("d", format="npy").splits["train"].rows == convert("x=d").splits["train"].rows == 12


def test_class_folders_that_cannot_be_parts_need_no_option():
    write({f"d/{kind}/{n}.npy": volume(n, (2, n)) for kind in ("cat", "dog") for n in (1, 2)})
    assert [row["x"].shape for row in rows(convert("d"))] == [(2, 1), (2, 2)] * 2


@pytest.mark.parametrize("extension", ["npz", "npy"])
def test_a_folder_of_pictures_has_two_readings(extension):
    pictures = [volume(n, (16, 16)) for n in range(5)]
    write({f"d/s{n}.{extension}": {"x": x} if extension == "npz" else x for n, x in enumerate(pictures)})
    message = refusal("d")
    assert 'format="samples"' in message and f'format="{extension}"' in message
    assert lists(convert("d", format="samples"))["x"] == np.stack(pictures).tolist()
    assert convert("d", format=extension).splits["train"].rows == 80


@pytest.mark.parametrize("shape", [(16, 20), (16,)])
@pytest.mark.parametrize(
    "names",
    ["cat1 cat2 cat3 dog1 dog2", "ant bee cow dog eel fox gnu hen jay", " ".join(f"{k}{k}/1" for k in "abcdefghi")],
)
def test_equal_arrays_that_are_not_numbered_as_parts_have_two_readings(names, shape):
    samples = {f"d/{name}.npy": volume(seed, shape) for seed, name in enumerate(names.split())}
    write(samples)
    message = refusal("d")
    assert 'format="samples"' in message and 'format="npy"' in message
    assert lists(convert("d", format="samples"))["x"] == np.stack(list(samples.values())).tolist()
    assert convert("d", format="npy").splits["train"].rows == convert("x=d").splits["train"].rows == 16 * len(samples)


@pytest.mark.parametrize("names", ["0 1 2", "run_1 run_2 run_10", "jan feb mar", "ann_part1 ann_part2 bob_part1"])
def test_equal_arrays_that_are_numbered_as_parts_are_joined(names):
    write({f"d/{name}.npy": volume(0, (16, 20)) for name in names.split()})
    assert convert("d").splits["train"].rows == 48


def test_npz_files_with_single_values_are_samples():
    write({f"d/{n}.npz": {"x": volume(n), "label": n, "note": np.array({})} for n in range(3)})
    assert "never unpickled" in refusal("d")
    found = lists(convert("d", drop="note"))
    assert found == {"x": [volume(n).tolist() for n in range(3)], "label": [0, 1, 2], "id": ["0.npz", "1.npz", "2.npz"]}
    write({"d/3.npz": {"x": volume(3)}})
    assert "3.npz holds" in refusal("d", format="samples", drop="note")


@pytest.mark.parametrize(
    "pattern", ["part-{}{}.npy", "k={}/{}.npy", "202{}/{}.npy", "shard_{}/{}.npz", "{}{}.npz", "chunk{}{}.npz"]
)
def test_shards_are_parts(pattern):
    square = volume(0, (16, 16) if "part" in pattern or "k=" in pattern else (16, 3))
    content = {"x": square, "y": np.arange(16)} if pattern.endswith("npz") else square
    write({"d/" + pattern.format(a, b): content for a in (0, 1) for b in (0, 1)})
    assert convert("d").splits["train"].rows == 64


def test_npy_volumes_beside_their_masks():
    write({f"d/{kind}/{n}.npy": volume(n + k) for k, kind in enumerate(["images", "masks"]) for n in (1, 2)})
    assert 'format="samples"' in refusal("d")
    manifest = convert("d", format="samples")
    assert lists(manifest) == {
        "image": [volume(1).tolist(), volume(2).tolist()],
        "mask": [volume(2).tolist(), volume(3).tolist()],
        "id": ["1", "2"],
    }
    assert list(manifest.labels) == ["mask"]


def test_patterns_of_npz_files():
    write({f"a/{n}.npz": {"p": [n], "q": n} for n in (1, 2)} | {f"b/{n}.npz": {"arr_0": [-n]} for n in (1, 2)})
    expected = {"p": [[1], [2]], "q": [1, 2], "y": [[-1], [-2]], "id": ["1", "2"]}
    assert lists(convert(["a/{id}.npz", "y=b/{id}.npz"])) == expected


def test_the_files_that_nibabel_installs(nibabel):
    files = sorted((Path(nibabel.__file__).parent / "tests" / "data").glob("*.nii*"))
    assert len(files) > 5
    for file in files:
        (row,) = rows(convert(file))
        assert same_bits(row["image"], np.asarray(nibabel.load(file).dataobj)), file


def test_class_folders_of_nifti_files(save_nifti):
    save_nifti({"d/ill/a.nii.gz": volume(0), "d/well/a.nii": volume(1)})
    found = lists(convert("d"))
    assert (found["image"], found["label"]) == ([volume(0).tolist(), volume(1).tolist()], ["ill", "well"])


@pytest.mark.parametrize("channel", ["", "_0000"])
def test_volumes_beside_their_masks(save_nifti, channel):
    save_nifti({f"d/imagesTr/la_{n}{channel}.nii.gz": volume(n) for n in (1, 2)})
    save_nifti({f"d/labelsTr/la_{n}.nii.gz": volume(n, dtype="uint8") % 2 for n in (1, 2)})
    write({"d/dataset.json": '{"name": "heart"}'})
    manifest = convert("d")
    assert list(manifest.labels) == ["mask"]
    assert [feature.name for feature in manifest.features] == ["image", "mask", "id"]
    assert lists(manifest)["mask"] == [(volume(n) % 2).tolist() for n in (1, 2)]

    save_nifti({f"d/imagesTs/la_3{channel}.nii.gz": volume(3)})
    manifest = convert("d")
    assert lists(manifest, "test")["image"] == [volume(3).tolist()]
    assert lists(manifest, "test")["mask"] == [None]
    assert lists(manifest, "train")["mask"] == [(volume(n) % 2).tolist() for n in (1, 2)]


def test_a_folder_for_each_subject_is_no_class(save_nifti):
    save_nifti({f"d/sub{n}/{kind}.nii.gz": volume(n) for n in (1, 2, 3) for kind in ("t1", "seg")})
    assert "{id}/t1.nii.gz" in refusal("d")
    assert lists(convert({"image": "d/{id}/t1.nii.gz", "mask": "d/{id}/seg.nii.gz"}))["id"] == ["sub1", "sub2", "sub3"]
    assert convert("d", format="samples").splits["train"].rows == 6


@pytest.mark.parametrize("path", ["d/{0}-{1}.nii", "d/{0}s/{0}-{1}.nii"])
def test_masks_with_other_stems_are_no_rows_of_their_own(save_nifti, path):
    save_nifti({path.format(kind, n): volume(n) for n in (1, 2) for kind in ("volume", "segmentation")})
    assert "give a pattern for each" in refusal("d")
    patterns = {"image": path.format("volume", "{id}"), "mask": path.format("segmentation", "{id}")}
    assert lists(convert(patterns))["id"] == ["1", "2"]


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("kept", [0, 40, -20])
def test_a_cut_nifti_file_is_named(save_nifti, name, kept):
    save_nifti({name: volume(0)})
    Path(name).write_bytes(Path(name).read_bytes()[:kept])
    assert name in refusal(name)


TIFFS = {
    "pages": (volume(0, (5, 6, 7), "uint8"), {}),
    "bands": (volume(0, (6, 7, 13), "uint16"), {"planarconfig": "contig"}),
    "planes": (volume(0, (5, 6, 7), "uint8"), {"planarconfig": "separate", "compression": "zlib"}),
    "float": (volume(0, (6, 7), "float32"), {}),
    "signed": (-volume(0, (6, 7)), {"byteorder": ">"}),
    "deep colour": (volume(0, (6, 7, 3), "uint16"), {"photometric": "rgb"}),
}


@pytest.mark.parametrize("sources", ["d/cat/a.tif", "d", "image=d/{id}/a.tif"])
@pytest.mark.parametrize("kind", TIFFS)
def test_a_tiff_that_is_no_photo_is_an_array(save_tiff, kind, sources):
    pixels, options = TIFFS[kind]
    for label in ("cat", "dog"):
        save_tiff(f"d/{label}/a.tif", pixels, **options)
    assert same_bits(rows(convert(sources))[0]["image"], pixels)


def test_a_tiff_array_may_be_compressed_with_lzw(save_tiff):
    pytest.importorskip("imagecodecs")
    save_tiff("a.tif", volume(0), compression="lzw")
    assert same_bits(rows(convert("a.tif"))[0]["image"], volume(0))


def test_pages_that_were_written_one_by_one_are_all_read(save_tiff):
    for page in volume(0):
        save_tiff("a.tif", page, append=True)
    assert same_bits(rows(convert("a.tif"))[0]["image"], volume(0))
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:-400])
    assert "a.tif" in refusal("a.tif")


def test_photos_stay_images_unless_arrays_are_asked_for(save_tiff):
    for n in range(3):
        save_tiff(f"d/{n}.tif", volume(n, (6, 7), "uint8"))
    assert convert("d").features[0].media == "image"
    save_tiff("d/3.tif", volume(3, (6, 7), "float32"))
    assert 'format="samples"' in refusal("d")
    assert lists(convert("d", format="samples"))["image"] == [volume(n, (6, 7)).tolist() for n in range(4)]


def test_tiff_stacks_beside_their_masks(save_tiff):
    for n in (1, 2):
        save_tiff(f"d/images/{n}.tif", volume(n))
        save_tiff(f"d/masks/{n}.tif", volume(n, dtype="uint8") % 2)
    assert same_bits(rows(convert("d"))[1]["mask"], volume(2, dtype="uint8") % 2)


FILES = {"v/007.npy": [7], "v/7.npy": [70], "v/10.npy": [10]}


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_a_table_is_joined_by_id(size):
    write(FILES | {"t.csv": "id,y\n10,a\n,\n007,b\n7,\n", "u.csv": "id,scan,y\n1,7,a\n2,10,b\n3,007,c\n"})
    with part_size(size):
        found = lists(convert(["x=v/{id}.npy", "t.csv"]))
        assert found == {"x": [[10], [7], [70]], "y": ["a", "b", None], "id": ["10", "007", "7"]}
        assert "id=" in refusal(["x=v/{id}.npy", "u.csv"])
        found = lists(convert(["u.csv", "x=v/{id}.npy"], id="scan"))
        assert found == {"x": [[70], [10], [7]], "id": [1, 2, 3], "y": ["a", "b", "c"], "scan": ["7", "10", "007"]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,y\n007,a\n7,b\n10,c\n11,d\n", 'line 5: no file has the id "11"'),
        ("id,y\n007,a\n7,b\n", "10.npy has no row in t.csv"),
        ("id,y\n007,a\n7,b\n10,c\n7,d\n", 'line 5: the id "7" is repeated from t.csv, line 3'),
        ("name,y\n007,a\n7,b\n10,c\n", 'no column "id"'),
    ],
)
def test_rows_and_files_must_match(table, message):
    write(FILES | {"t.csv": table})
    assert message in refusal(["x=v/{id}.npy", "t.csv"])


@pytest.mark.parametrize(
    "options",
    [
        {"stratify": "y", "split": "train=0.5,val=0.5"},
        {"group": "who", "split": "train=0.5,val=0.5"},
        {"split_column": "set"},
    ],
    ids=str,
)
def test_splits_follow_the_columns_of_the_table(options):
    ids = list(range(40))[::-1]
    table = {"id": ids, "y": [n % 2 for n in ids], "who": [n // 4 for n in ids], "set": ["train", "val"] * 20}
    write({f"v/{n}.npy": [n] for n in ids} | {"t.parquet": table})
    train, val = by_split(convert(["x=v/{id}.npy", "t.parquet"], **options)).values()
    assert sorted(train["x"] + val["x"]) == [[n] for n in range(40)]
    assert [x // 4 for (x,) in val["x"]] == val["who"]
    if "stratify" in options:
        assert sum(val["y"]) == 10
    elif "group" in options:
        assert set(train["who"]).isdisjoint(val["who"])
    else:
        assert set(val["y"]) == {0}


def test_the_splits_of_tables_and_files_must_agree():
    write({"v/train/1.npy": [1], "v/test/2.npy": [2], "train.csv": "id,y\n1,a\n", "test.csv": "id,y\n2,b\n"})
    sources = ["x=v/*/{id}.npy", "train.csv", "test.csv"]
    assert lists(convert(sources), "test") == {"x": [[2]], "y": ["b"], "id": ["2"]}
    write({"train.csv": "id,y\n2,b\n", "test.csv": "id,y\n1,a\n"})
    assert "declared-splits" in refusal(sources)
    assert lists(convert(sources, allow="declared-splits"))["x"] == [[2], [1]]


SCANNER = np.array([[-0.8, 0, 0, 90], [0, 0.8, 0, -120], [0, 0, 2.5, -70], [0, 0, 0, 1]])


def save_scans(nibabel, make_mask):
    """Save two scans, and the masks that a function makes of them. Return the scans' voxels."""
    for folder in ("d/images", "d/masks"):
        Path(folder).mkdir(parents=True)
    volumes = [volume(seed, (6, 7, 9)) for seed in range(2)]
    for n, voxels in enumerate(volumes):
        nibabel.save(nibabel.Nifti1Image(voxels, SCANNER), f"d/images/{n}.nii.gz")
        nibabel.save(make_mask(nibabel.Nifti1Image(voxels % 3, SCANNER)), f"d/masks/{n}.nii.gz")
    return volumes


@pytest.mark.parametrize("sources", ["d", {"image": "d/images/{id}.nii.gz", "mask": "d/masks/{id}.nii.gz"}], ids=str)
@pytest.mark.parametrize("turn", [[[0, -1], [1, 1], [2, 1]], [[2, 1], [0, -1], [1, -1]]], ids=["flipped", "swapped"])
def test_a_nifti_mask_in_another_orientation_is_turned_like_its_scan(nibabel, turn, sources):
    volumes = save_scans(nibabel, lambda mask: mask.as_reoriented(np.array(turn)))
    for row, voxels in zip(rows(convert(sources)), volumes, strict=True):
        assert same_bits(row["image"], voxels) and same_bits(row["mask"], voxels % 3)


def test_a_nifti_mask_that_was_saved_without_its_place_is_taken_voxel_for_voxel(nibabel):
    volumes = save_scans(nibabel, lambda mask: nibabel.Nifti1Image(np.asarray(mask.dataobj), np.eye(4)))
    assert same_bits(rows(convert("d"))[1]["mask"], volumes[1] % 3)


def test_a_nifti_mask_that_is_turned_and_lies_elsewhere_is_refused(nibabel):
    volumes = save_scans(nibabel, lambda mask: nibabel.Nifti1Image(np.asarray(mask.dataobj), np.abs(SCANNER)))
    message = refusal("d")
    assert "masks/0.nii.gz has another orientation" in message and 'allow="mask-fit"' in message
    assert same_bits(rows(convert("d", allow="mask-fit"))[1]["mask"], volumes[1] % 3)


@pytest.mark.parametrize(("image", "mask"), [((16, 16, 10), (16, 16, 9)), ((12, 12, 61), (12, 12, 60))])
def test_a_nifti_mask_that_lacks_a_slice_is_refused(save_nifti, image, mask):
    save_nifti({f"d/images/{n}.nii": volume(n, image) for n in range(2)})
    save_nifti({f"d/masks/{n}.nii": volume(n, mask) for n in range(2)})
    assert f"has the shape {mask}" in refusal("d")


def test_nifti_volumes_have_one_mean(nibabel):
    volumes = np.stack(save_scans(nibabel, lambda mask: mask))
    [(x, _)] = npy2tfrec.batches(convert("d"), normalize=True)
    np.testing.assert_allclose(x, (volumes - volumes.mean()) / volumes.std(), atol=1e-5)


@pytest.mark.parametrize(
    ("image", "mask", "fits"),
    [
        ((20, 30, 29), (20, 30, 27), False),
        ((20, 30, 29), (29, 30, 20), False),
        ((20, 30, 3), (30, 20), False),
        ((20, 30, 3), (20, 30), True),
        ((20, 30, 3), (20, 30, 21), True),
        ((2, 20, 30, 29), (1, 20, 30, 29), True),
        ((20, 30, 3), (10, 15), True),
        ((40, 20, 30, 3), (20, 30), True),
        ((20, 30), (30, 20), False),
        ((50, 80), (50, 12), True),
        ((20, 30, 3), (68, 2), True),
    ],
)
def test_a_mask_of_another_shape_is_refused_by_its_name(image, mask, fits):
    write({"vol/a.npy": volume(0, image), "seg/a.npy": volume(1, mask)})
    sources = {"image": "vol/{id}.npy", "mask": "seg/{id}.npy"}
    if not fits:
        assert f"seg/a.npy has the shape {mask}, and vol/a.npy has {image}" in refusal(sources)
    assert rows(convert(sources, allow=() if fits else "mask-fit"))[0]["mask"].shape == mask
