"""The facts of a CSV file that only reading its rows can settle: the encoding and the decimal mark."""

from collections.abc import Collection, Iterable
from typing import Any

from ..._errors import SourceError
from ..protocol import Spellings


def with_what_rows_showed(
    detected: Iterable[dict[str, Any]], remarks: Collection[tuple[str, str]], spellings: Spellings
) -> list[dict[str, Any]]:
    """The facts of other formats come back as they are."""
    windows = [label for label, kind in remarks if kind == "cp1252"]
    if mixed := [label for label in windows if (label, "utf-8") in remarks]:
        raise SourceError(
            f"{mixed[0]} mixes UTF-8 with another encoding.", "Mend it, or choose one for all of it with --encoding."
        )
    comma = any(":comma" in (spelling or "") for spelling in spellings.values())
    sources = [dict(facts) for facts in detected]
    for facts in (facts for facts in sources if facts["format"] == "csv"):
        facts["decimal"] = "," if comma else "."
        if facts["encoding"] == "auto":
            facts["encoding"] = "cp1252" if facts["path"] in windows or (windows and "files" in facts) else "utf-8"
    return sources
