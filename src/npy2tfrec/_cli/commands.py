"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import sys
from glob import has_magic
from typing import TYPE_CHECKING, Any

import click

from .._errors import UsageError
from .._options.convert import COLUMNS, MEDIA, OUTPUT, READING, RESOURCES, SPLITS, Options
from .._progress import ProgressBar
from .._version import VERSION
from .._wording import counted, sized
from .flags import PATH, conversion_flags
from .help import SectionedCommand, SectionedOption
from .importing import importing
from .terminal import command_line, notes_shown, say, say_json

if TYPE_CHECKING:
    from .._format.manifest import Manifest
    from .._store.shards.verify import Verification

# These are the exit statuses.
BAD_DATA = 1
WRONG_CALL = 2
INTERRUPTED = 130

_DRY_RUN_ROWS = 5
_ABOUT_PATHS = """\
A PATH may be on a disk, in a zip or tar archive, or in s3:// or gs://. With {id} in it, each file is one row, as in
"image=vol/{id}.npy". Sources with the same NAME are read end to end, and others side by side.
"""

_json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
_quiet_flag = click.option("-q", "--quiet", is_flag=True, help="Show no progress, notes or summary.")


def _is_quiet(quiet: bool) -> bool:
    """Return whether --quiet was given, to this command or before its name."""
    return quiet or click.get_current_context().find_root().params["quiet"]


def _shows_progress(quiet: bool) -> bool:
    return not quiet and sys.stderr.isatty()


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(VERSION, "--version", message="npy2tfrec %(version)s")
@_quiet_flag
def cli(quiet: bool) -> None:
    """Convert arrays, tables, images and audio to TFRecords, for training in flat memory.

    \b
      npy2tfrec convert x=train_x.npy y=train_y.npy --label y -o data
      model.fit(npy2tfrec.load("data", batch_size=32, shuffle=True))
    """


@cli.command(cls=SectionedCommand, epilog=_ABOUT_PATHS, short_help="Write sources as a dataset of TFRecords.")
@click.argument("sources", nargs=-1, required=True, type=PATH, metavar="[NAME=]PATH...")
@click.option(
    "-o",
    "--output",
    cls=SectionedOption,
    section=OUTPUT,
    is_common=True,
    type=PATH,
    metavar="DIR",
    help="Write here. Default: <first source>_tfrecords.",
)
@conversion_flags(OUTPUT, COLUMNS, MEDIA, SPLITS, READING, RESOURCES, has_common_flags=True)
@_json_flag
@_quiet_flag
def convert(sources: tuple[str, ...], output: str | None, as_json: bool, quiet: bool, **flags: Any) -> None:
    """Write arrays, tables, images or audio as a dataset of TFRecords.

    A PATH is a file, a folder or a quoted glob.

    \b
      npy2tfrec convert x=train_x.npy y=train_y.npy --label y -o data
      npy2tfrec convert table.csv --label price --split train=0.8,val=0.2
      npy2tfrec convert photos/ --resize 256
      npy2tfrec convert test.csv --like data -o to_predict
    """
    options = Options.parse(**flags)
    quiet = _is_quiet(quiet)
    try:
        with importing():
            from .._convert.convert import run_conversion

        with notes_shown(quiet=quiet):
            manifest = run_conversion(list(sources), output, options, ProgressBar(_shows_progress(quiet)))
    except KeyboardInterrupt:
        arguments = sys.argv[1:] if options.resume else _with_resume(sys.argv[1:])
        say(f"Interrupted. To continue: {command_line(arguments)}", err=True)
        sys.exit(INTERRUPTED)
    _say_written(manifest, as_json=as_json, quiet=quiet)


def _with_resume(arguments: list[str]) -> list[str]:
    """Return the arguments with --resume added. It goes before any "--", after which it would be taken for a path."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*arguments[:end], "--resume", *arguments[end:]]


def _say_written(manifest: "Manifest", *, as_json: bool, quiet: bool) -> None:
    """Print what was detected in the sources, and then the dataset that was written."""
    with importing():
        from .summary import say_summary
        from .text.detected import say_detected

    if not quiet:
        # The manifest has a run for each conversion that wrote to the dataset, and this one is the last.
        say_detected(manifest._runs[-1].sources, err=True)
    if as_json:
        say_json({"path": manifest.path, **manifest.to_json()})
    elif not quiet:
        say_summary(manifest)


@cli.command(cls=SectionedCommand, short_help="Describe a dataset, or what converting a source would do.")
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="DATASET|SOURCE...")
@click.option(
    "--split",
    metavar="NAME",
    help="Describe this split. Default: train, or else the first.",
)
@click.option("--head", type=click.IntRange(0), metavar="N", help="Show the first N rows.")
@click.option(
    "--batch-size", type=click.IntRange(1), metavar="N", help="Compare one batch's memory with the whole data's."
)
@click.option("--plot", type=PATH, metavar="FILE.png", help="Draw distributions, class balance and thumbnails.")
@click.option("--duplicates", is_flag=True, help="Read every row, and count those with identical inputs.")
@_json_flag
@_quiet_flag
@conversion_flags(COLUMNS, MEDIA, READING, "allow")
def inspect(
    paths: tuple[str, ...],
    split: str | None,
    head: int | None,
    batch_size: int | None,
    plot: str | None,
    duplicates: bool,
    as_json: bool,
    quiet: bool,
    **flags: Any,
) -> None:
    """Describe a dataset, and say what may hurt training.

    Given sources in place of a dataset, it is a dry run of convert, and takes its flags for columns and reading.

    \b
      npy2tfrec inspect data --head 3
      npy2tfrec inspect table.csv --label price
    """
    from .._format.validation import is_dataset

    options = Options.parse(**flags)
    if len(paths) == 1 and is_dataset(paths[0]):
        has_conversion_flags = options != Options(where=options.where)
        if has_conversion_flags:
            raise UsageError(
                f"{paths[0]} is a dataset, and the flags of convert are for sources.",
                "To try them on the files of an indexed folder, name those with a glob.",
            )
        from .describe.dataset import describe_dataset

        bar = ProgressBar(_shows_progress(_is_quiet(quiet)))
        describe_dataset(
            paths[0],
            split,
            where=options.where,
            head=head or 0,
            batch_size=batch_size,
            plot=plot,
            duplicates=duplicates,
            as_json=as_json,
            bar=bar,
        )
    else:
        dataset_flags = {"--plot": plot, "--duplicates": duplicates, "--split": split}
        misplaced = [flag for flag, value in dataset_flags.items() if value]
        if misplaced:
            raise UsageError(f"{misplaced[0]} is for a dataset, and {paths[0]} is not one.", "Convert it first.")
        from .dry_run import describe_sources

        head = _DRY_RUN_ROWS if head is None else head
        describe_sources(paths, flags, options, head=head, batch_size=batch_size, as_json=as_json)


@cli.command(short_help="Check every byte of a dataset, or of any TFRecord files.")
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="DATASET|FILE...")
@click.option("--workers", type=click.IntRange(1), metavar="N", help="Use N threads. Default: one for each core.")
@_json_flag
@_quiet_flag
def verify(paths: tuple[str, ...], workers: int | None, as_json: bool, quiet: bool) -> None:
    """Check every byte of a dataset, or of any TFRecord files.

    It lists each damaged file, and then exits with 1.
    """
    quiet = _is_quiet(quiet)
    verification = _verify_paths(paths, workers, quiet=quiet)
    if as_json:
        say_json(_verification_json(verification))
    elif not verification.ok:
        _say_damage(verification)
    elif not quiet:
        rows = counted(verification.rows, "row")
        shards = counted(verification.shards, "shard")
        say(f"OK: {rows} in {shards}, {sized(verification.bytes)}.")
    sys.exit(0 if verification.ok else BAD_DATA)


def _verify_paths(paths: tuple[str, ...], workers: int | None, *, quiet: bool) -> "Verification":
    """Verify each path, and return the totals."""
    from .._loader.verify import missing_files
    from .._loader.verify import verify as verify_path
    from .._storage import locate
    from .._store.shards.verify import Verification

    with notes_shown(quiet=quiet):
        results = [verify_path(path, workers, progress=_shows_progress(quiet)) for path in paths]
    all_damage = tuple(damage for result in results for damage in result.damage)
    if len(paths) > 1:
        # A shell expands a glob to a list of files, and only the whole list shows that one of a set is missing.
        all_damage += missing_files(locate(path) for path in paths if not has_magic(path))
    return Verification(
        shards=sum(result.shards for result in results),
        rows=sum(result.rows for result in results),
        bytes=sum(result.bytes for result in results),
        damage=all_damage,
    )


def _verification_json(verification: "Verification") -> dict[str, Any]:
    damage_json = [
        {**vars(damage), "rows": len(damage.rows), "first_row": damage.rows.start} for damage in verification.damage
    ]
    return {"ok": verification.ok, **vars(verification), "damage": damage_json}


def _say_damage(verification: "Verification") -> None:
    """Print a line for each damaged shard, and then their number."""
    for damage in verification.damage:
        if damage.split:
            rows = f"rows {damage.rows.start:,} to {damage.rows.stop - 1:,} of {damage.split}"
            say(f"{damage.path} ({rows}): {damage.problem}.")
        else:  # The file belongs to no dataset.
            say(f"{damage.path}, {damage.problem}.")
    damaged = f"{len(verification.damage):,} of {counted(verification.shards, 'shard')}"
    say(f"Damaged: {damaged}. Restore them from a copy, or make them again.")


@cli.command(cls=SectionedCommand, short_help="Make other tools' TFRecord files a dataset, where they are.")
@click.argument("folder", type=PATH)
@conversion_flags("label", "id", "raw", "image", "audio", "channel_axis", "allow", has_common_flags=True)
@_json_flag
@_quiet_flag
def index(folder: str, as_json: bool, quiet: bool, **flags: Any) -> None:
    """Make a folder of uncompressed TFRecord files a dataset, without changing them.

    \b
      npy2tfrec index old --label y --raw image=float32:28,28
    """
    from .._convert.index import run_index
    from .._storage import locate

    quiet = _is_quiet(quiet)
    with notes_shown(quiet=quiet):
        manifest = run_index(locate(folder), Options.parse(**flags), ProgressBar(_shows_progress(quiet)))
    _say_written(manifest, as_json=as_json, quiet=quiet)


@cli.command(short_help="Write a dataset as Parquet or NPY, or for other tools.")
@click.argument("dataset", type=PATH)
@click.option(
    "--to",
    required=True,
    type=click.Choice(["parquet", "npy", "detection", "tfds", "dali"]),
    metavar="FORMAT",
    help="Choose parquet, npy, detection, tfds or dali.",
)
@click.option(
    "-o", "--output", type=PATH, metavar="DIR", help="Write here. The formats tfds and dali go inside the dataset."
)
@click.option("--overwrite", is_flag=True, help="Replace an existing export.")
@_quiet_flag
def export(dataset: str, to: Any, output: str | None, overwrite: bool, quiet: bool) -> None:
    """Write a dataset as Parquet or NPY, or for the Object Detection API, TFDS or DALI.

    \b
      npy2tfrec export data --to parquet -o tables
    """
    from .._export.export import export as write_export

    quiet = _is_quiet(quiet)
    with notes_shown(quiet=quiet):
        folder = write_export(dataset, to, output, overwrite=overwrite, progress=_shows_progress(quiet))
    if quiet:
        return
    message = f"Wrote {folder}."
    if to == "tfds":
        message += f" Open it with tfds.builder_from_directory({folder!r})."
    elif to == "dali":
        message += " Each shard has an index there."
    say(message)
