"""CSV files as people have them: encodings, dialects, headers and malformed rows."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pytest
from support import convert, folder_of, lists, part_size

from npy2tfrec import SourceError

CLEAN = "name,n,x\nZoë,1,0.5\nBo,22,-2.25\n"
TABLE = {"name": ["Zoë", "Bo"], "n": [1, 22], "x": [0.5, -2.25]}


def converted(content, name="t.csv", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return convert(name, **options)


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


SAME = {
    "clean": CLEAN,
    "semicolon": CLEAN.replace(",", ";"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "tab": CLEAN.replace(",", "\t"),
    "pipe": CLEAN.replace(",", "|"),
    "comma and space": CLEAN.replace(",", ", "),
    "aligned": "name   n      x\n Zoë   1   0.5\n  Bo  22  -2.25  \n",
    "spaces around": " name , n , x \n Zoë , 1 , 0.5 \n Bo , 22 , -2.25 \n",
    "all quoted": '"name","n","x"\n"Zoë","1","0.5"\n"Bo","22","-2.25"\n',
    "quoted after a space": '"name", "n", "x"\n"Zoë", 1, 0.5\n"Bo", 22, -2.25\n',
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "no final newline": CLEAN[:-1],
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "titles": "Sales report\nMade on Monday\n\n" + CLEAN,
    "padded title": "Sales report,,\n,,\n" + CLEAN,
    "comments": "# made by a script\n# units: m\n" + CLEAN,
    "savetxt header": "# " + CLEAN,
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters below the header": "name,n,x\nZoë,1,0.5,\nBo,22,-2.25,\n",
    "trailing delimiter in the header": "name,n,x,\nZoë,1,0.5\nBo,22,-2.25\n",
    "empty rows": "\nname,n,x\n\nZoë,1,0.5\n,,\n  \nBo,22,-2.25\n\n\n",
    "empty first column": ",name,n,x\n,Zoë,1,0.5\n,Bo,22,-2.25\n",
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32")},
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in two members": gzip.compress(CLEAN[:14].encode()) + gzip.compress(CLEAN[14:].encode()),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(t=CLEAN),
    "utf-16 in gzip": gzip.compress(CLEAN.encode("utf-16")),
}


@pytest.mark.parametrize("form", SAME)
def test_a_form_reads_as_the_clean_file(form):
    assert lists(converted(SAME[form])) == TABLE
    with part_size(1):
        assert lists(converted(SAME[form])) == TABLE


@pytest.mark.parametrize("name", ["t.data", "t.txt", "t.tsv", "T.CSV", "t", "t.csv.gz", "t.log"])
def test_any_extension(name):
    assert lists(converted(CLEAN, name)) == TABLE


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1,2\n3,4\n", {}, {"c0": [1, 3], "c1": [2, 4]}),
        ("?,NA,a\n3,4.5,a\n", {}, {"c0": [None, 3], "c1": [None, 4.5], "c2": ["a", "a"]}),
        ("Ann,NA,?\nBo,1,2\n", {}, {"c0": ["Ann", "Bo"], "c1": [None, 1], "c2": [None, 2]}),
        ("A long title\n\n25, a, x\n38, a, y\n", {}, {"c0": [25, 38], "c1": ["a", "a"], "c2": ["x", "y"]}),
        ('a, b\n1, "x,y,z"\n', {}, {"a": [1], "b": ["x,y,z"]}),
        ("5.1,setosa\n4.9,other\n", {}, {"c0": [5.1, 4.9], "c1": ["setosa", "other"]}),
        ("1.0e+00 2.0e+00\n3.0e+00 4.0e+00\n", {}, {"c0": [1, 3], "c1": [2, 4]}),
        ("# x y\n1 2\n3 4\n", {}, {"x": [1, 3], "y": [2, 4]}),
        ("0,1,2\n.5,.25,1.5\n", {}, {"0": [0.5], "1": [0.25], "2": [1.5]}),
        (",a\n0,5\n1,6\n", {}, {"c0": [0, 1], "a": [5, 6]}),
        (",0,1\n0,5,6\n", {}, {"c0": [0], "0": [5], "1": [6]}),
        ("land,2019,2020\nPeru,5,6\n", {}, {"land": ["Peru"], "2019": [5], "2020": [6]}),
        ("a,a,a_2\n1,2,3\n", {}, {"a": [1], "a_3": [2], "a_2": [3]}),
        ("a,,b\n1,2,3\n", {}, {"a": [1], "c1": [2], "b": [3]}),
        ("a,b\nx,y\n", {"header": False}, {"c0": ["a", "x"], "c1": ["b", "y"]}),
        ("7,8\n1,2\n", {"header": True}, {"7": [1], "8": [2]}),
        ("9,9\na,b\n1,2\n", {"skip_rows": 1}, {"a": [1], "b": [2]}),
        ("a:b\n1:2\n", {"delimiter": ":"}, {"a": [1], "b": [2]}),
        ("имя\nЖеня\n".encode("cp1251"), {"encoding": "cp1251"}, {"имя": ["Женя"]}),
        ("a\n1\n\n3\n\n", {}, {"a": [1, None, 3]}),
        ("1\n2\n", {}, {"c0": [1, 2]}),
        ("note\none two\nthree\n", {}, {"note": ["one two", "three"]}),
        ("at\n1970-01-01 00:00:01\n", {}, {"at": [10**6]}),
        ('a,b\n5" nail,1\nsay "hi",2\n', {}, {"a": ['5" nail', 'say "hi"'], "b": [1, 2]}),
        ('a\tb\n"Hi," he said\t1\nno\t2\n', {}, {"a": ['"Hi," he said', "no"], "b": [1, 2]}),
        ('a,b\n"x,1\ny",2\n', {"quoting": False}, {"a": ['"x', 'y"'], "b": [1, 2]}),
        ("a,b\n#1,2\n#3,4\n", {}, {"a": ["#1", "#3"], "b": [2, 4]}),
        ("#,b\n1,2\n", {}, {"#": [1], "b": [2]}),
        ("a,b\n x ,1\ny,2\n", {}, {"a": [" x ", "y"], "b": [1, 2]}),
        ('"a\nb",c\n1,2\n', {}, {"a\nb": [1], "c": [2]}),
    ],
)
def test_headers_and_overrides(text, options, expected):
    assert lists(converted(text, **options)) == expected


def test_what_was_detected_is_kept():
    manifest = converted("Title\n;é;x\n0;a;1,5\n".encode("utf-16"))
    facts = {"encoding": "utf-16", "delimiter": ";", "header": True, "skip_rows": 1, "decimal": ","}
    assert facts.items() <= manifest.runs[0]["sources"][0].items()
    assert manifest.ids == ("c0",)


def test_a_padded_title_is_no_second_header():
    assert lists(converted("Size,\nw,h\n1,2\n3,4\n")) == {"w": [1, 3], "h": [2, 4]}


def test_quoted_cells_survive_every_boundary():
    cells = ["a,b", 'say "hi"', "one\r\ntwo", "\n", '"', "x\ry", '",\n"']
    text = "t,n\r\n" + "".join('"{}",{}\r\n'.format(cell.replace('"', '""'), n) for n, cell in enumerate(cells))
    for size in range(1, 400, 19):
        with part_size(size):
            assert lists(converted(text)) == {"t": cells, "n": list(range(len(cells)))}


@pytest.mark.parametrize(("town", "encoding"), [("Łódź", "cp1250"), ("Orléans €", "cp1252")])
@pytest.mark.parametrize("rows_before", [0, 12_000])
def test_text_that_is_not_utf_8_is_refused_with_its_line_until_its_encoding_is_named(town, encoding, rows_before):
    content = ("a,b\n" + "plain,1\n" * rows_before + f"{town},2\n").encode(encoding)
    with part_size(200_000):
        with pytest.raises(SourceError, match=f'(?s)line {rows_before + 2:,}: .*,2" is not UTF-8.*encoding="cp1252"'):
            converted(content)
        assert lists(converted(content, encoding=encoding))["a"][-1] == town


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_byte_order_mark_needs_its_name(encoding):
    with pytest.raises(SourceError, match='encoding="utf-16-le"'):
        converted(CLEAN.encode(encoding))
    assert lists(converted(CLEAN.encode(encoding), encoding=encoding)) == TABLE


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3\n4,5\n", r'(?s)line 3: 1 field where.*on_error="skip"'),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: 3 fields where"),
        ('a,b\n"x\ny",2\n\n3,4\n5\n', "line 6: 1 field"),
        ("a,b\r1,2\r3\r4,5\r", "line 3: 1 field"),
        ("a,b\n1\n2,3\n4,5\n", "line 2: 1 field"),
        ("1,2\n3,4,5\n6,7,8\n", "line 2: 3 fields"),
        ('a,b\n1,2\n3,"x\n4,y\n', "line 3: a quote is not closed"),
        ('a,b\n1,"x"y\n4,y\n', "line 2: a quote is not closed"),
        ("0,1\n5,6\n7,8\n", "(?s)line 1: cannot tell.*header=False"),
        ("Ann,,\nBo,1,2\n", "line 1: cannot tell"),
        ("40,42,44,46,48,50,52,54,kind\n3,1,4,1,5,9,2,6,a\n", "line 1: cannot tell"),
        ("name\nSmith, John\nDoe, Jane\n", "a title or the name of the only column"),
        ("A7,5\n12,6\n13,7\n", "line 1: cannot tell"),
        ("é,b\n".encode("cp1252") + "é,1\n".encode(), 'line 1: the byte 0xe9 in "., b" is not UTF-8'),
        ('a,b\n"1,234",x\n', "(?s)1,234.*decimal="),
        ("a\nЖеняЖеня\n".encode("cp1251"), "(?s)line 2.*encoding="),
        ("", "no rows"),
        ("\n\n", "no rows"),
        ("a,b\n", "no rows"),
        (bytes(range(8)) * 50, "not text"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        (zipped(a=CLEAN, b=CLEAN), "holds 2 files"),
    ],
)
def test_refusals_name_the_cause(content, message):
    with pytest.raises(SourceError, match=message):
        converted(content)


@pytest.mark.parametrize("size", [1, 100, 1 << 20])
def test_skipped_rows_are_kept_with_their_lines(size):
    with part_size(size):
        manifest = converted('a,b\n1,"x\ny"\n2\n\n3,z,z\nbad,w\n4,"open\n5,v\n', on_error="skip", dtype="a=int8")
    assert lists(manifest) == {"a": [1, 5], "b": ["x\ny", "v"]}
    rejects = [json.loads(line) for line in (folder_of(manifest) / "rejects.jsonl").read_text().splitlines()]
    assert [(r["line"], r["text"]) for r in rejects] == [(4, "2"), (6, "3,z,z"), (7, "bad,w"), (8, '4,"open')]
    assert manifest.runs[0]["rejected_rows"] == 4


@pytest.mark.parametrize("head", ["", "a,b\n" + "1,2\n" * 30])
def test_the_limit_on_a_row(head):
    limit = mock.patch("npy2tfrec._sources.formats.csv.syntax.row_limit.MAX_ROW_BYTES", 1 << 17)
    with limit, part_size(1000), pytest.raises(SourceError, match="does not end within the limit"):
        converted(head + '1,"' + "x" * (1 << 20))


def test_the_limit_on_columns():
    with pytest.raises(SourceError, match="limit is 100,000"):
        converted(("1.5," * 100_000 + "1\n") * 2)


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
def test_too_many_columns_are_refused_but_a_long_cell_is_not(delimiter):
    Path("wide.csv").write_text((delimiter.join(["1"] * 150_000) + "\n") * 3)
    with pytest.raises(SourceError, match="150,000 columns, and the limit is 100,000"):
        convert("wide.csv")
    cell = delimiter.join(["w"] * 150_000)
    Path("long.csv").write_text(f'n,text\n1,"{cell}"\n2,"{cell}"\n')
    assert lists(convert("long.csv")) == {"n": [1, 2], "text": [cell] * 2}
