"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import io
import os
import signal
import sys
from glob import has_magic
from typing import Any, NoReturn

import click

from .._errors import Npy2TfrecError, UsageError, counted, sized
from .._options.convert import COLUMNS, OUTPUT, READING, RESOURCES, SPLITS, Options
from .._progress import ProgressBar
from .._storage.system import STOP_SIGNALS
from .._version import VERSION
from .flags import SectionedCommand, SectionedOption, conversion_flags
from .terminal import command_line, notes_shown, say, say_error, say_json

BAD_DATA, WRONG_CALL, INTERRUPTED = 1, 2, 130

_path = click.Path(readable=False)  # For shell completion only: the library says what is wrong with a path.
_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
_quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress, notes or summary.")


def _is_quiet(quiet: bool) -> bool:
    return quiet or click.get_current_context().find_root().params["quiet"]


def _shows_progress(quiet: bool) -> bool:
    return not _is_quiet(quiet) and sys.stderr.isatty()


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(VERSION, "--version", message="npy2tfrec %(version)s")
@_quiet
def cli(quiet: bool) -> None:
    """Convert arrays and tables to TFRecords, and feed them to a model in flat memory.

    \b
      npy2tfrec convert x=train_x.npy y=train_y.npy --label y -o data
      model.fit(npy2tfrec.load("data", batch_size=32, shuffle=True))
    """


@cli.command(cls=SectionedCommand, short_help="Write sources as a dataset of TFRecords.")
@click.argument("sources", nargs=-1, required=True, type=_path, metavar="[NAME=]PATH...")
@click.option(
    "-o",
    "--output",
    cls=SectionedOption,
    section=OUTPUT,
    type=_path,
    metavar="DIR",
    help="Default: <first source>_tfrecords.",
)
@conversion_flags(OUTPUT, COLUMNS, SPLITS, READING, RESOURCES)
@_json
@_quiet
def convert(sources: tuple[str, ...], output: str | None, as_json: bool, quiet: bool, **given: Any) -> None:
    """Write NPY, NPZ, CSV, JSON Lines, Parquet, Arrow, HDF5, TFRecords or images as a dataset of TFRecords.

    A PATH is a file, a folder or a quoted glob, on disk or in s3:// or gs://. With {id} in it, each file is
    one row. It may also be a folder of images by class, COCO or Pascal VOC annotations, a Hugging Face folder, or a
    dataset to convert anew. Sources of one NAME are read end to end, and others side by side.

    \b
      npy2tfrec convert train_x.npy --shard-mb 256
      npy2tfrec convert x=train_x.npy y=train_y.npy --label y -o data
      npy2tfrec convert table.csv --label price --split train=0.8,val=0.2
      npy2tfrec convert "image=vol/{id}.npy" "mask=seg/{id}.npy" --label mask
      npy2tfrec convert photos/ --resize 256
      npy2tfrec convert test.csv --like data -o to_predict
    """
    options, quiet = Options.parse(**given), _is_quiet(quiet)
    try:
        from .._convert.convert import run_conversion

        with notes_shown(quiet):
            manifest = run_conversion(list(sources), output, options, ProgressBar(_shows_progress(quiet)))
    except KeyboardInterrupt:
        arguments = sys.argv[1:] if options.resume else _with_resume(sys.argv[1:])
        say(f"Interrupted. To continue: {command_line(arguments)}", err=True)
        sys.exit(INTERRUPTED)
    _say_written(manifest, as_json, quiet)


@cli.command(cls=SectionedCommand, short_help="Describe a dataset, or what converting a source would do.")
@click.argument("paths", nargs=-1, required=True, type=_path, metavar="DATASET|SOURCE...")
@click.option(
    "--split",
    metavar="NAME",
    help="The split to describe, or several as in train+val. Default: train, or else the first.",
)
@click.option("--head", type=click.IntRange(0), metavar="N", help="Show the first N rows.")
@click.option(
    "--batch-size", type=click.IntRange(1), metavar="N", help="Compare one batch's memory with the whole data's."
)
@click.option("--plot", type=_path, metavar="FILE.png", help="Draw distributions, class balance and thumbnails.")
@click.option("--duplicates", is_flag=True, help="Read every row, and count those with identical inputs.")
@_json
@_quiet
@conversion_flags(COLUMNS, READING, "allow")
def inspect(
    paths: tuple[str, ...],
    split: str | None,
    head: int | None,
    batch_size: int | None,
    plot: str | None,
    duplicates: bool,
    as_json: bool,
    quiet: bool,
    **given: Any,
) -> None:
    """Describe a dataset: splits, shards, features, statistics, and what may hurt training.

    Given sources, it is a dry run: what would be detected, the first rows, the size of the output, and
    the convert command that fixes those choices. The Columns and Reading CSV flags are for that. For
    other tools' TFRecord files it adds a feature description to paste.
    """
    from .._format.validation import is_dataset

    options = Options.parse(**given)
    if len(paths) == 1 and is_dataset(paths[0]):
        if options != Options():
            raise UsageError(
                f"{paths[0]} is a dataset, and the Columns and Reading CSV flags are for sources.",
                "To try them on the files of an indexed folder, name those with a glob.",
            )
        from .describe import describe_dataset

        bar = ProgressBar(_shows_progress(quiet))
        describe_dataset(paths[0], split, head or 0, batch_size, plot, duplicates, as_json, bar)
    elif split or plot or duplicates:
        flags = {"--plot": plot, "--duplicates": duplicates, "--split": split}
        flag = next(flag for flag, value in flags.items() if value)
        raise UsageError(f"{flag} is for a dataset, and {paths[0]} is not one.", "Convert it first.")
    else:
        from .dry_run import describe_sources

        describe_sources(paths, given, options, 5 if head is None else head, batch_size, as_json)


@cli.command(cls=SectionedCommand, short_help="Check every byte of a dataset, or of any TFRecord files.")
@click.argument("paths", nargs=-1, required=True, type=_path, metavar="DATASET|FILE...")
@click.option("--workers", type=click.IntRange(1), metavar="N", help="Threads. Default: the usable cores.")
@_json
@_quiet
def verify(paths: tuple[str, ...], workers: int | None, as_json: bool, quiet: bool) -> None:
    """Check sizes, checksums, framing, counts and indexes. Lists every damaged shard, and then exits 1.

    Given other tools' TFRecord files, a folder or a quoted glob, it checks their framing and checksums.
    """
    from .._loader.verify import missing_files
    from .._loader.verify import verify as verify_one
    from .._storage import locate
    from .._store.shards.verify import Verification

    with notes_shown(_is_quiet(quiet)):
        each = [verify_one(path, workers, progress=_shows_progress(quiet)) for path in paths]
    shards, rows, size_bytes = (sum(getattr(one, name) for one in each) for name in ("shards", "rows", "bytes"))
    all_damage = tuple(damage for one in each for damage in one.damage)
    if len(paths) > 1:  # A shell makes a glob a list.
        all_damage += missing_files(locate(path) for path in paths if not has_magic(path))
    found = Verification(shards, rows, size_bytes, all_damage)
    if as_json:
        damage = [vars(one) | {"rows": len(one.rows), "first_row": one.rows.start} for one in found.damage]
        say_json({"ok": found.ok, **vars(found), "damage": damage})
    else:
        for one in found.damage:
            where = f" (rows {one.rows.start:,} to {one.rows.stop - 1:,} of {one.split}):" if one.split else ","
            say(f"{one.path}{where} {one.problem}.")
        if found.damage:
            damaged = f"{len(found.damage):,} of {counted(found.shards, 'shard')}"
            say(f"Damaged: {damaged}. Restore them from a copy, or make them again.")
        elif not _is_quiet(quiet):
            say(f"OK: {counted(found.rows, 'row')} in {counted(found.shards, 'shard')}, {sized(found.bytes)}.")
    sys.exit(0 if found else BAD_DATA)


@cli.command(cls=SectionedCommand, short_help="Make other tools' TFRecord files a dataset, where they are.")
@click.argument("folder", type=_path)
@conversion_flags("label", "id", "raw", "image", "channel_axis", "allow")
@_json
@_quiet
def index(folder: str, as_json: bool, quiet: bool, **given: Any) -> None:
    """Add a manifest and indexes to a folder of uncompressed TFRecord files, so that load() reads them.

    The files are untouched. A quoted glob chooses among a folder's files. An earlier index keeps the flags that are
    not given again, and the splits that none of these files is named for.
    """
    from .._convert.index import run_index
    from .._storage import locate

    with notes_shown(quiet := _is_quiet(quiet)):
        manifest = run_index(locate(folder), Options.parse(**given), ProgressBar(_shows_progress(quiet)))
    _say_written(manifest, as_json, quiet)


@cli.command(cls=SectionedCommand, short_help="Write a dataset as Parquet or NPY, or for other tools.")
@click.argument("dataset", type=_path)
@click.option(
    "--to",
    required=True,
    type=click.Choice(["parquet", "npy", "detection", "tfds", "dali"]),
    help="detection is for the TensorFlow Object Detection API. dali also serves the tfrecord package.",
)
@click.option("-o", "--output", type=_path, metavar="DIR", help="The folder for parquet, npy and detection.")
@click.option("--overwrite", is_flag=True, help="Replace the export that is there.")
@_quiet
def export(dataset: str, to: Any, output: str | None, overwrite: bool, quiet: bool) -> None:
    """Write DIR/SPLIT.parquet, DIR/SPLIT/FEATURE.npy, or for detection DIR/SPLIT.tfrecord and a label map.

    For tfds and dali, it adds to the dataset the subfolder that those readers need.
    """
    from .._export.export import export as write_export

    with notes_shown(_is_quiet(quiet)):
        folder = write_export(dataset, to, output, overwrite=overwrite, progress=_shows_progress(quiet))
    use = {"tfds": f" Open it with tfds.builder_from_directory({folder!r}).", "dali": " Each shard has an index there."}
    if not _is_quiet(quiet):
        say(f"Wrote {folder}.{use.get(to, '')}")


def _say_written(manifest: Any, as_json: bool, quiet: bool) -> None:
    from .summary import say_detected, say_summary

    if not quiet:
        say_detected(manifest.runs[-1]["sources"], err=True)
    if as_json:
        say_json({"path": manifest.path, **manifest.to_json()})
    elif not quiet:
        say_summary(manifest)


def _with_resume(arguments: list[str]) -> list[str]:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*arguments[:end], "--resume", *arguments[end:]]


def _interrupt(*_: object) -> NoReturn:
    raise KeyboardInterrupt


def main() -> NoReturn:
    # We use no BLAS, and its idle threads spin while ours need the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A thread back from I/O or NumPy would otherwise wait 5 ms for the GIL, with a core standing idle.
    sys.setswitchinterval(0.0001)
    for stop in STOP_SIGNALS:
        signal.signal(stop, _interrupt)
    # A stream that the caller closed is None.
    sys.stdout, sys.stderr = (stream or io.StringIO() for stream in (sys.stdout, sys.stderr))
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Globs are ours to expand, on every system.
        status = cli.main(prog_name="npy2tfrec", standalone_mode=False, windows_expand_args=False) or 0
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except Npy2TfrecError as error:
        say_error(error)
        status = WRONG_CALL if isinstance(error, UsageError) else BAD_DATA
    except OSError as error:  # The library reports its own files, so this is mostly our output.
        say(f"Error: {error}", err=True)
        sys.stdout = io.StringIO()  # Or Python tries to flush it again as it exits.
        status = BAD_DATA
    except MemoryError:
        say_error(Npy2TfrecError("Out of memory.", "Try a lower --memory-mb, fewer --workers or a shorter --head."))
        status = BAD_DATA
    except click.Abort:
        status = INTERRUPTED
    sys.exit(status)
