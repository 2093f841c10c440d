"""A question about the top of a table counts its lines from the start of the file."""

import pytest
from support import convert, write

from npy2tfrec import SourceError


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("sep=,\na,5\n1,2\n3,4\n", {}, r"line 2: cannot tell whether .* is a header"),
        ("one\ntwo\na,5\n1,2\n3,4\n", {"skip_rows": 2}, r"line 3: cannot tell whether .* is a header"),
        ("# note\nprice\n1,5\n2,5\n3,5\n", {}, r"line 2: cannot tell .*\n.*skip_rows=2 for a title"),
        ("sep=,\ntea\nmilk,tea\negg,ham\njam,egg\n", {}, r"line 2: cannot tell .*\n.*skip_rows=2 for a title"),
        ("sep=,\n#1,2\n3,4\n5,6\n", {}, r"line 2: cannot tell .*\n.*skip_rows=2 for a comment, or skip_rows=1 to"),
    ],
)
def test_lines_that_were_passed_over_are_counted(content, options, message):
    write({"t.csv": content})
    with pytest.raises(SourceError, match=message):
        convert("t.csv", **options)
