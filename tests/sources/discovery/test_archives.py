"""A zip or tar archive is the folder that it holds."""

import io
import json
import pickle
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pictures import class_folders, encoded, noise, pixels_of, save
from support import arrays, by_split, convert, lists, write

from npy2tfrec import SourceError, StorageError
from npy2tfrec._storage import locate

KINDS = ["zip", "tar", "gztar", "xztar"]


def packed(folder, kind, *, with_top=True):
    where = {"base_dir": folder} if with_top else {"root_dir": folder}
    return Path(shutil.make_archive(f"packed_{folder}", kind, **where)).name


def write_tar(path, files):
    with tarfile.open(path, "w") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


@pytest.mark.parametrize("with_top", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_photos_in_an_archive_are_those_of_the_folder(kind, with_top):
    class_folders()
    assert lists(convert(packed("photos", kind, with_top=with_top))) == lists(convert("photos"))


@pytest.mark.parametrize("kind", KINDS[:3])
def test_tables_and_arrays_in_an_archive_are_those_of_the_folder(kind):
    x = np.arange(3_000_000, dtype="int32").reshape(-1, 1000)
    write({"csv/train.csv": "a,b\n1,2\n3,4\n", "csv/test.csv": "a,b\n5,6\n", "npy/README": "", "parquet/README": ""})
    np.save("npy/x.npy", x)
    pq.write_table(pa.table({"n": np.arange(9)}), "parquet/a.parquet")
    assert by_split(convert(packed("csv", kind))) == by_split(convert("csv"))
    assert lists(convert(packed("parquet", kind)))["n"] == list(range(9))
    assert np.array_equal(arrays(convert({"x": packed("npy", kind)}))["x"], x)


def test_a_path_may_go_on_inside_an_archive():
    made = class_folders()
    archive = packed("photos", "zip")
    assert np.array_equal(pixels_of(convert(f"{archive}/photos/dog")), list(made.values())[6:])
    assert lists(convert({"image": f"{archive}/photos/cat/{{id}}.png"}))["id"] == list("012345")
    write({"labels.csv": "file\ndog/2.png\n"})
    manifest = convert("labels.csv", image="file", image_dir=f"{archive}/photos")
    assert np.array_equal(pixels_of(manifest, name="file"), [made["dog/2.png"]])
    member = pickle.loads(pickle.dumps(locate(f"{archive}/photos/dog/2.png")))
    assert member.read_bytes() == Path("photos/dog/2.png").read_bytes()
    with pytest.raises(StorageError, match="inside an archive"):
        member.write_bytes(b"")


def test_webdataset_shards_give_a_row_for_each_stem():
    for shard in range(2):
        files = {}
        for number in range(3 * shard, 3 * shard + 3):
            files[f"{number:04}.png"] = encoded(noise(6, 8, number), "PNG")
            files[f"{number:04}.cls"] = str(number % 2).encode()
            files[f"{number:04}.txt"] = f"photo {number}".encode()
            files[f"{number:04}.json"] = json.dumps({"score": number / 2}).encode()
        write_tar(f"shard-{shard}.tar", files)
    for sources in ("shard-*.tar", ["shard-0.tar", "shard-1.tar"]):
        manifest = convert(sources)
        columns = lists(manifest)
        assert manifest.labels == ("label",) and columns["label"] == [0, 1] * 3
        assert columns["text"] == [f"photo {number}" for number in range(6)]
        assert columns["json.score"] == [number / 2 for number in range(6)]
        assert np.array_equal(pixels_of(manifest), [noise(6, 8, number) for number in range(6)])


def test_no_member_leads_out_of_its_archive():
    save("secret.png", noise(2, 2))
    write_tar("up.tar", {"../secret.png": Path("secret.png").read_bytes()})
    with pytest.raises(SourceError, match="leads out"):
        convert("up.tar")
    with tarfile.open("link.tar", "w") as archive:
        link = tarfile.TarInfo("a.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(Path("secret.png").resolve())
        archive.addfile(link)
    with pytest.raises(SourceError, match="never followed"):
        convert("link.tar")
    for cell in ("../secret.png", Path("secret.png").resolve()):
        with zipfile.ZipFile("table.zip", "w") as archive:
            archive.writestr("labels.csv", f"file\n{cell}\n")
            archive.write("secret.png", "other.png")
        with pytest.raises(SourceError, match="leads out|there is no file"):
            convert("table.zip", image="file")


@pytest.mark.parametrize("kind", KINDS)
def test_an_archive_that_is_cut_short_is_refused(kind):
    class_folders()
    archive = Path(packed("photos", kind))
    archive.write_bytes(archive.read_bytes()[: 4096 if kind == "tar" else -100])
    with pytest.raises(SourceError, match="cut short"):
        convert(archive)


def test_an_archive_beside_what_was_unpacked_from_it_is_passed_over():
    class_folders()
    shutil.move(packed("photos", "zip"), "photos")
    assert convert("photos").splits["train"].rows == 12
