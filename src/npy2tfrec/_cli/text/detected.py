"""What was detected in the sources, such as the delimiter of a CSV file."""

from typing import Any

from ..._wording import counted, quoted
from ..terminal import say


def say_detected(sources: list[dict[str, Any]], *, err: bool = False) -> None:
    """Print a line for each source of CSV or TFRecord files. `sources` are dicts, as the manifest's `Run.sources`."""
    for source in sources:
        if source.get("format") == "csv":
            details = _csv_details(source)
        elif source.get("format") == "tfrecord":
            details = _tfrecord_details(source)
        else:
            continue
        say(f"Detected in {source['path']}: {', '.join(details)}.", err=err)


def _csv_details(source: dict[str, Any]) -> list[str]:
    details = [f"delimiter {quoted(source['delimiter'])}", _header_text(source), source["encoding"]]
    if source["skip_rows"]:
        details.append(f"{counted(source['skip_rows'], 'line')} skipped")
    if source.get("skip_footer"):
        details.append(f"{counted(source['skip_footer'], 'row')} left out at the end")
    if source.get("escape"):
        details.append(f"quotes escaped by {source['escape']}")
    if source["decimal"] == ",":
        details.append("decimal comma")
    if not source["quoting"]:
        details.append("quotes as text")
    return details


def _header_text(source: dict[str, Any]) -> str:
    if source.get("header_rows", 1) > 1:
        return f"a header of {source['header_rows']} rows"
    return "a header" if source["header"] else "no header"


def _tfrecord_details(source: dict[str, Any]) -> list[str]:
    records = counted(source["records"], source["kind"])  # The kind is Example or SequenceExample.
    files = counted(source.get("files", 1), "TFRecord file")
    # For several files, the text may name several compressions, as in "gzip and none".
    compression = source["compression"].replace("none", "uncompressed")
    return [f"{records} in {files}", compression]
