"""Sounds as sources and in batches, against soundfile and soxr."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from support import convert, folder_of, notes, refusal, run, same_bits, write

import npy2tfrec
from npy2tfrec import SourceError, UsageError
from npy2tfrec import transforms as T

soundfile = pytest.importorskip("soundfile")
soxr = pytest.importorskip("soxr")

RATE = 16_000
EXTENSIONS = ["wav", "flac", "ogg", "mp3"]


def hiss(length, channels=1, seed=0):
    return np.random.default_rng([length, seed]).uniform(-0.3, 0.3, (length, channels))


def encoded(samples, extension="wav", rate=RATE, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=extension, **options)
    return file.getvalue()


def decoded(data):
    with soundfile.SoundFile(io.BytesIO(data)) as sound:
        return sound.read(sound.frames, "float32", always_2d=True)


def save(files):
    """Write some files, and return their contents."""
    for path, data in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(data)
    return list(files.values())


def one_of_each_format(lengths=(4000, 5000, 6000, 7000)):
    files = {}
    for number, (extension, length) in enumerate(zip(EXTENSIONS, lengths, strict=True)):
        files[f"sounds/{number}.{extension}"] = encoded(hiss(length), extension)
    return save(files)


def assert_sounds(dataset, files, name="audio", **options):
    for row, data in zip(npy2tfrec.rows(dataset, **options), files, strict=True):
        assert same_bits(row[name], decoded(data))


def printed_line(*arguments):
    return re.search(r"npy2tfrec\.load\(.*\)", run("convert", *arguments, "-o", "data").stdout)[0]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_class_folders_give_what_soundfile_reads(extension):
    names = ["bark/1", "bark/2", "meow/1"]
    files = save(
        {f"sounds/{name}.{extension}": encoded(hiss(3000, 2, seed), extension) for seed, name in enumerate(names)}
    )
    manifest = convert("sounds")
    assert (manifest.inputs, manifest.labels, manifest.format_version) == (("audio",), ("label",), 3)
    [(x, y)] = npy2tfrec.batches(manifest, encode="labels")
    assert same_bits(x, np.array([decoded(data) for data in files]))
    assert y.tolist() == [0, 0, 1]
    assert [row["audio"] for row in npy2tfrec.rows(manifest, decode=False)] == files
    assert npy2tfrec.rows(manifest)[:0]["audio"].shape == (0, 3000, 2)


def test_tensorflow_gets_fixed_ragged_and_padded_shapes(tf):
    files = one_of_each_format()
    manifest = convert("sounds")
    [ragged] = npy2tfrec.load(manifest)
    for sound, data in zip(ragged, files, strict=True):
        np.testing.assert_array_equal(sound.numpy(), decoded(data))
    assert npy2tfrec.load(manifest, pad=True).element_spec.shape.as_list() == [None, None, 1]
    assert npy2tfrec.load(manifest, transform=T.RandomCrop(500)).element_spec.shape.as_list() == [None, 500, 1]


def test_patterns_pair_sounds_by_their_ids():
    noisy = save({f"noisy/{number}.wav": encoded(hiss(900 + number)) for number in range(3)})
    clean = save({f"clean/{number}.flac": encoded(hiss(900 + number, seed=1), "flac") for number in range(3)})
    manifest = convert({"noisy": "noisy/{id}.wav", "clean": "clean/{id}.flac"}, label="clean")
    assert_sounds(manifest, noisy, "noisy")
    assert_sounds(manifest, clean, "clean")
    [(x, y)] = npy2tfrec.batches(manifest, pad=True)
    assert x.shape == y.shape == (3, 902, 1)


def test_a_column_may_hold_paths_names_bytes_or_hugging_faces_struct():
    files = one_of_each_format()
    paths = [f"sounds/{number}.{extension}" for number, extension in enumerate(EXTENSIONS)]
    structs = [{"bytes": data, "path": path} for data, path in zip(files, paths, strict=True)]
    write({"paths.csv": "\n".join(["clip", *paths]), "names.csv": "clip\n0\n"})
    write({"bytes.parquet": {"clip": files}, "struct.parquet": {"clip": structs}})
    for source in ("paths.csv", "bytes.parquet", "struct.parquet"):
        manifest = convert(source, audio="clip")
        assert manifest.inputs == ("clip",)
        assert_sounds(manifest, files, "clip")
    assert_sounds(convert("names.csv", audio="clip=sounds/{}.wav"), files[:1], "clip")
    assert re.search("audio=|--audio", notes(convert("bytes.parquet")))


def test_index_append_like_and_export_keep_sounds():
    files = one_of_each_format()
    write({"first.parquet": {"clip": files[:2]}, "second.parquet": {"clip": files[2:]}})
    npy2tfrec.convert("first.parquet", "data", audio="clip")
    assert_sounds(convert("second.parquet", like="data"), files[2:], "clip")
    manifest = npy2tfrec.convert("second.parquet", "data", append=True)
    assert_sounds(manifest, files, "clip")
    assert_sounds(convert("data"), files, "clip")
    assert run("export", "data", "--to", "parquet", "-o", "exported").returncode == 0
    assert_sounds(convert("exported"), files, "clip")

    shards = enumerate(manifest.shard_paths())
    save({f"foreign/train-{number}.tfrecord": Path(path).read_bytes() for number, path in shards})
    assert npy2tfrec.index("foreign", audio="clip").format_version == 3
    assert_sounds("foreign", files, "clip")


def test_rates_and_channels_that_differ_are_refused_with_options_that_work():
    rates = (8000, 16_000, 22_050, 44_100)
    files = {}
    for number, (extension, rate) in enumerate(zip(EXTENSIONS, rates, strict=True)):
        files[f"sounds/{number}.{extension}"] = encoded(hiss(4001, 1 + number % 2), extension, rate)
    save(files)
    line = printed_line("sounds")
    with pytest.raises(UsageError, match="(?s)8,000 to 44,100 Hz.*sample_rate="):
        npy2tfrec.batches("data")
    with pytest.raises(UsageError, match="channels=1"):
        npy2tfrec.batches("data", sample_rate=RATE)
    rows = npy2tfrec.rows("data", sample_rate=RATE, channels=1)
    for row, data, rate in zip(rows, files.values(), rates, strict=True):
        expected = decoded(data).mean(axis=1, keepdims=True)
        if rate != RATE:
            expected = soxr.resample(expected, rate, RATE)
        assert same_bits(row["audio"], expected)
    [batch] = eval(line.replace(".load(", ".batches("))
    assert batch.shape == (4, 4001, 1)


def test_pad_and_bucket_by_even_out_lengths():
    files = one_of_each_format((4000, 9000, 4100, 9100))
    manifest = convert("sounds")
    [batch] = npy2tfrec.batches(manifest, pad=True)
    for padded, data in zip(batch, files, strict=True):
        sound = decoded(data)
        np.testing.assert_array_equal(padded, np.pad(sound, ((0, 9100 - len(sound)), (0, 0))))
    [batch] = npy2tfrec.batches(manifest, pad=10_000)
    assert batch.shape == (4, 10_000, 1)
    buckets = npy2tfrec.batches(manifest, pad=True, bucket_by="audio", batch_size=2, shuffle=True)
    assert sorted(batch.shape[1] for batch in buckets) == [4100, 9100]


@pytest.mark.parametrize("sample_rate", [None, 24_000])
def test_crops_are_stretches_of_the_whole_sound(sample_rate):
    one_of_each_format((40_000, 30_000, 20_000, 25_000))
    save({"sounds/short.wav": encoded(hiss(6000))})
    manifest = convert("sounds")
    *sounds, short = [row["audio"] for row in npy2tfrec.rows(manifest, sample_rate=sample_rate)]
    [centres] = npy2tfrec.batches(manifest, transform=T.CenterCrop(RATE), sample_rate=sample_rate)
    [crops] = npy2tfrec.batches(manifest, transform=T.RandomCrop(RATE), sample_rate=sample_rate, seed=1)
    assert centres.shape == crops.shape == (5, RATE, 1)
    starts = []
    for sound, centre, crop in zip(sounds, centres, crops, strict=False):
        np.testing.assert_array_equal(centre, sound[(len(sound) - RATE) // 2 :][:RATE])
        starts.append(sound.tobytes().index(crop.tobytes()))
    assert len(set(starts)) == 4
    for padded in (centres[-1], crops[-1]):
        assert short.tobytes() in padded.tobytes()
        assert np.count_nonzero(padded) == np.count_nonzero(short)


def bad_files():
    yield "empty.wav", b"", "empty"
    yield "text.mp3", b"<html>404</html>", "none of WAV"
    yield "silent.wav", encoded(np.zeros((0, 1))), "no samples"
    yield "nan.wav", encoded(np.full(9, np.nan), subtype="FLOAT"), "NaN"
    yield "large_kind.wav", encoded(hiss(900), "RF64")[:-100], "cut short"
    for extension in EXTENSIONS:
        data = encoded(hiss(80_000), extension)
        middle = len(data) // 2
        yield f"half.{extension}", data[:middle], "cut short|damaged"
        yield f"nearly.{extension}", data[:-50], "cut short|damaged"
        if extension != "wav":  # Zeros in a WAV file are silence.
            yield f"hole.{extension}", data[:middle] + bytes(900) + data[middle + 900 :], "damaged"


def test_a_bad_file_is_named_or_set_aside():
    good = encoded(hiss(100))
    save({"all/good.wav": good})
    names = []
    for name, data, problem in bad_files():
        save({f"{name}_folder/{name}": data, f"all/{name}": data})
        with pytest.raises(SourceError, match=f"{name}: .*({problem}).*\n.*on_error"):
            convert(f"{name}_folder")
        names.append(name)
    manifest = convert("all", on_error="skip")
    assert_sounds(manifest, [good])
    rejects = (folder_of(manifest) / "rejects.jsonl").read_text().splitlines()
    assert sorted(Path(json.loads(line)["file"]).name for line in rejects) == sorted(names)


def without_length(samples, mode):
    """Return an MP3 file without the first frame, which gives its length. Many encoders write none."""
    pytest.importorskip("soundfile", "0.13")  # Earlier ones cannot choose the bitrate.
    data = encoded(samples, "mp3", 44_100, bitrate_mode=mode, compression_level=0.5)
    return data[data.index(b"\xff\xfb", 50) :]


def test_untidy_files_load_whole():
    wav = encoded(hiss(500))
    size = wav.index(b"data") + 4
    mp3 = without_length(hiss(30_000), "CONSTANT")
    first_tag = b"ID3\3\0\0\0\0\x40\0" + bytes(8192)
    last_tag = b"TAG" + bytes(125)
    files = {
        "1/piped.wav": wav[:size] + b"\xff" * 4 + wav[size + 4 :],
        "2/plain.mp3": mp3,
        "3/tagged.mp3": first_tag + mp3 + last_tag,
        "4/tagged.mp3": first_tag + encoded(hiss(3000), "mp3") + last_tag,
        "5/tagged.ogg": encoded(hiss(3000), "ogg") + last_tag,
        "6/speech.opus": encoded(hiss(3000), "ogg", subtype="OPUS"),
    }
    save(files)
    for path, data in files.items():
        assert_sounds(convert(Path(path).parent), [data])


def test_an_mp3_whose_end_soundfile_would_lose_is_refused():
    samples = hiss(90_000)
    samples[10_000:] *= np.linspace(0.001, 0, 80_000)[:, None]
    samples[20_000:] = 0
    [data] = save({"sounds/a.mp3": without_length(samples, "VARIABLE")})
    assert len(decoded(data)) < 80_000
    assert "does not give its length" in refusal("sounds")


def test_scipys_wav_files_load_as_soundfile_reads_them_or_are_refused():
    paths = sorted(Path(pytest.importorskip("scipy.io").__file__).parent.glob("tests/data/*.wav"))
    if not paths:
        pytest.skip("SciPy is installed without its tests")
    for path in paths:
        if re.search("early-eof|incomplete|-(36|45|53|64)bit.wav", path.name):
            assert path.name in refusal(path)
        else:
            assert_sounds(convert(path), [path.read_bytes()])


def test_messages_about_sounds_do_not_speak_of_images():
    one_of_each_format()
    write({"sounds/notes.xyz": "", "none.csv": "clip\nx.wav\n", "some.csv": "clip\nsounds/0.wav\nx.wav\n"})
    write({"outside.csv": "clip\n../x.wav\n"})
    result = run("convert", "sounds", "-o", "data")
    messages = [result.stdout, result.stderr, run("inspect", "data", "--head", 2).stdout]
    messages += [refusal(f"{name}.csv", audio="clip") for name in ("none", "some", "outside")]
    messages += [refusal("sounds", image_dir="x"), refusal({"clip": "sounds/{id}.opus"})]
    for message in messages:
        assert "image" not in message.replace("image_dir", ""), message
    assert "0.25 to 0.438 s" in result.stdout
