"""CSV files that would pass for another table than they are, and ordinary ones that resemble them."""

import gzip
import json
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import convert, folder_of, lists, notes, part_size, refusal, write

import npy2tfrec
from npy2tfrec import SourceError, UsageError
from npy2tfrec._cli.main import cli

SIZES = pytest.mark.parametrize("size", [1, 1 << 20], ids=["a row in each part", "one part"])
SHOPS = "shop,n,sum\nA,2,1.5\nB,7,2.25\nC,4,8\n"
SHOP_TABLE = {"shop": ["A", "B", "C"], "n": [2, 7, 4], "sum": [1.5, 2.25, 8]}


def written(content, name="t.csv"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def notes_of(manifest):
    return " ".join(manifest.runs[-1]["notes"])


def table_of(dataset):
    """Ragged features too, for tables without gaps."""
    manifest = npy2tfrec.read_manifest(dataset)
    if not any(feature.shape for feature in manifest.features):
        return lists(manifest)
    shown = CliRunner().invoke(cli, ["inspect", str(folder_of(manifest)), "--head", "99", "--json"])
    head = json.loads(shown.stdout)["head"]
    return {name: [row[name] for row in head] for name in head[0]}


def as_keywords(advice):
    """What these flags are in Python, in their order."""
    keywords = cli.commands["convert"].make_context("convert", ["t.csv", *shlex.split(advice)]).params
    given = {name: value for name, value in keywords.items() if value and name != "sources"}
    given |= {name: keywords[name] for name in ("header", "quoting", "skip_footer") if keywords[name] is not None}
    given = {name: value[0] if isinstance(value, tuple) else value for name, value in given.items()}
    return {name: dict([value.split("=")]) if name == "dtype" else value for name, value in given.items()}


def literal(value):
    return repr(value) if isinstance(value, bool) else json.dumps(value)


def followed(message, advice):
    """The table that comes of typing some advice, which the message must have given."""
    assert advice in message
    for command in (["inspect", "t.csv"], ["convert", "t.csv", "-o", "advised", "--overwrite"]):
        result = CliRunner().invoke(cli, [*command, *shlex.split(advice)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    return table_of("advised")


# fmt: off
REFUSED = [
    ("7::a::0.5\n8::b::1.5\n", 'line 1.*"::"', "--delimiter ::", {"c0": [7, 8], "c1": ["a", "b"], "c2": [0.5, 1.5]}),
    ("1::Up, Up::A|B\n2::Go::C|D\n", '"::"', "--delimiter ::",
     {"c0": [1, 2], "c1": ["Up, Up", "Go"], "c2": ["A|B", "C|D"]}),
    ("a~|~b\n1~|~2\n", "separated by", '--delimiter "~|~"', {"a": [1], "b": [2]}),
    ("a^b\n1^2\n", "separated by", '--delimiter "^"', {"a": [1], "b": [2]}),
    ("a^b\n1^2\n", "separated by", "--delimiter ,", {"a^b": ["1^2"]}),
    ("410.5;415;431\n.5;.25;.75\n.25;.75;.5\n", "line 1: cannot tell", "--header",
     {"410.5": [0.5, 0.25], "415": [0.25, 0.75], "431": [0.75, 0.5]}),
    ("40,30,20,10\n5,90,1,70\n80,2,60,3\n1,50,4,9\n", "line 1: cannot tell", "--no-header",
     {"c0": [40, 5, 80, 1], "c1": [30, 90, 2, 50], "c2": [20, 1, 60, 4], "c3": [10, 70, 3, 9]}),
    (SHOPS + "Grand total,13,11.75\n\n", "line 5.*totals", "--skip-footer 1", SHOP_TABLE),
    (SHOPS + ",13,11.75", "line 5.*totals", "--skip-footer 1", SHOP_TABLE),
    (SHOPS + "Yhteensä,13,11.75\n", "line 5.*totals", "--skip-footer 1", SHOP_TABLE),
    ("k;v\na;1,5\nb;-4\nSumme;-2,5\n", "line 4.*totals", "--skip-footer 0",
     {"k": ["a", "b", "Summe"], "v": [1.5, -4, -2.5]}),
    ('k,v\na,"2,20"\nb,"2,2"\n', "decimals or.*list", "--dtype v=string", {"k": ["a", "b"], "v": ["2,20", "2,2"]}),
    ('k,v\na,"2,20"\nb,"2,2"\n', "decimals or.*list", "--decimal ,", {"k": ["a", "b"], "v": [2.2, 2.2]}),
    ('k,v\na,"2,20"\nb,"2,2"\n', "decimals or.*list", "--array v", {"k": ["a", "b"], "v": [[2, 20], [2, 2]]}),
    ("t,v\nms,mV\n1,2\n3,4\n", "line 2.*header", "--header-rows 2", {"t": [1, 3], "v": [2, 4]}),
    ("t,v\nms,mV\n1,2\n3,4\n", "line 2.*header", "--header-rows 1", {"t": ["ms", "1", "3"], "v": ["mV", "2", "4"]}),
    ("who,mass\n,kg\nA,2\nB,4\n", "line 2.*header", "--header-rows 2", {"who": ["A", "B"], "mass": [2, 4]}),
    ("Field,Open,Open\nCode,X,Y\nDay,,\n1970-01-02,1.5,2\n1970-01-03,2.5,3\n", "line 2.*header", "--header-rows 3",
     {"Field": [1, 2], "Open.X": [1.5, 2.5], "Open.Y": [2, 3]}),
    ("x;y\n1;2\n\ufeffx;y\n3;4\n", "line 3.*header comes again", "--on-error skip", {"x": [1, 3], "y": [2, 4]}),
    ("x\n1\n2\nx\n3\n", "line 4.*header comes again", "--on-error skip", {"x": [1, 2, 3]}),
    ("q,a\nwhy,so\nq,a\nhow,thus\n", "line 3.*header", "--on-error skip", {"q": ["why", "how"], "a": ["so", "thus"]}),
    ("q,a\nwhy,so\nq,a\n", "line 3.*header", "--header-rows 1", {"q": ["why", "q"], "a": ["so", "a"]}),
    ("q,a\nwhy,so\nq,a\n", "line 3.*header", "--no-header", {"c0": ["q", "why", "q"], "c1": ["a", "so", "a"]}),
    ("a,b,c\nd\ne,f\ng,h,i,j\nk,l\n", "lists of differing length", "--delimiter tab --no-header --no-quoting",
     {"c0": ["a,b,c", "d", "e,f", "g,h,i,j", "k,l"]}),
    ("fig\nnut;oil\nrye;yam\n", "line 1.*lists of differing length", "--delimiter tab --no-header --no-quoting",
     {"c0": ["fig", "nut;oil", "rye;yam"]}),
    ("Staff\nName,Town\nAnn,Rome\n", "line 1.*a title", "--skip-rows 1", {"Name": ["Ann"], "Town": ["Rome"]}),
    ("-1 2:0.5 9:1\n+1 4:2 7:1\n", "LIBSVM", "--format csv", None),
    ("0 3:20 11:45\n1 2:15 10:05\n", "LIBSVM", "--format csv", None),
    ("version https://git-lfs.github.com/spec/v1\noid sha256:00ff\nsize 12\n", "git lfs pull", "--format csv", None),
    ('\n<!doctype html>\n<html lang="en">\n<p>Not found</p>\n', "web page", "--format csv", None),
    ('n;t\n1;"5\\" \\\\ \\"x\\""\n2;C:\\d\n', "line 2", "--escape '\\'", {"n": [1, 2], "t": ['5" \\ "x"', "C:\\d"]}),
    ('n\tt\n1\t"a \\"b\\" c"\n2\td\n', "line 2", "--escape '\\'", {"n": [1, 2], "t": ['a "b" c', "d"]}),
]
# fmt: on


@pytest.mark.parametrize(("content", "problem", "advice", "expected"), REFUSED)
def test_a_refusal_gives_advice_that_works(content, problem, advice, expected):
    with pytest.raises(SourceError, match=problem) as refusal:
        convert(written(content))
    table = followed(CliRunner().invoke(cli, ["convert", "t.csv"]).exception._with_flags[1], advice)
    assert expected is None or table == expected
    keywords = as_keywords(advice)
    assert ", ".join(f"{name}={literal(value)}" for name, value in keywords.items()) in refusal.value.hint
    assert table_of(convert("t.csv", **keywords)) == table


NOTED = [
    (["$1,200.50", "-$3", "€ 4.25", "5 €"], "--dtype v=float64", [1200.5, -3, 4.25, 5]),
    (["5%", "12,5 %"], "--dtype v=float64", [5, 12.5]),
    (["1.5", "(87.6)", "87.6-", "($2)"], "--dtype v=float64", [1.5, -87.6, -87.6, -2]),
    (["[1, 2]", "[3,4]"], "--array v", [[1, 2], [3, 4]]),
    (["1 20 3", "4 5"], "--array v", [[1, 20, 3], [4, 5]]),
    (["[[1.  2.5]\n [3.  4. ]]", "[[5e-1 6] [7 8]]"], "--array v", [[[1, 2.5], [3, 4]], [[0.5, 6], [7, 8]]]),
    (["[np.float64(0.5)]", "[]", "(1, 2)"], "--array v", [[0.5], [], [1, 2]]),
    ([*"123456", "not measured, " * 9 + "sorry"], f'--null "{"not measured, " * 9}sorry"', [*range(1, 7), None]),
    (["120 480", "7"], "--dtype v=string", ["120 480", "7"]),
    (["1,5", "7"], "--dtype v=string", ["1,5", "7"]),
]


@pytest.mark.parametrize(("cells", "advice", "values"), NOTED, ids=str)
def test_a_note_gives_advice_that_works(cells, advice, values):
    written("k;v\n" + "".join(f'a;"{cell}"\n' for cell in cells))
    assert followed(notes_of(convert("t.csv")), advice)["v"] == values


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("k;v\n1;120 480\n", '"120 480" is 120480'),
        ("k;v\n1;2\n2;0,25\n", '"0,25" is 0.25'),
        ("k,v\n1,[0 1 ... 8 9]\n", '"v".*cut short'),
        ("k,v\n1,b'2.5'\n", '"v".*Python bytes'),
        ("k,mass\nA,kg\nB,2\nC,4\n", "line 2.*--header-rows 2"),
    ],
)
def test_what_a_note_shows(content, words):
    assert re.search(words, notes_of(convert(written(content))))


# fmt: off
READ = [
    (" 1.5D+02 -2.5d-1\n 1.D0 .5D1\n", {}, {"c0": [150, 1], "c1": [-0.25, 5]}),
    ("a,b,c\n1,#N/A,#N/A\n\\N,2.5,x\n", {}, {"a": [1, None], "b": [None, 2.5], "c": ["#N/A", "x"]}),
    ('"x" "y"\n"r1" 1.5 2\n"r2" 2.5 3\n', {}, {"c0": ["r1", "r2"], "x": [1.5, 2.5], "y": [2, 3]}),
    ("x\ty\n1\t1.5\t2\n2\t2.5\t3\n", {}, {"c0": [1, 2], "x": [1.5, 2.5], "y": [2, 3]}),
    ("k,t\n1,«CAFÉ»\n2,“IRMÃ”\n3,«\xa0thé\xa0»\n".encode("cp1252"), {"encoding": "cp1252"},
     {"k": [1, 2, 3], "t": ["«CAFÉ»", "“IRMÃ”", "«\xa0thé\xa0»"]}),
    ("k,v\n1,Yes\n2,no\n3,\n", {"dtype": "v=bool"}, {"k": [1, 2, 3], "v": [True, False, None]}),
    ('a::"b::c"\n1::"x::y"\n2::\x1f:\x1e0\n', {"delimiter": "::"}, {"a": [1, 2], "b::c": ["x::y", "\x1f:\x1e0"]}),
    (gzip.compress("a<>b\né<>1\n".encode("utf-16"), mtime=0), {"delimiter": "<>"}, {"a": ["é"], "b": [1]}),
    (SHOPS + '\nSource: "us", 2024\nEnd\n', {"skip_footer": 2}, SHOP_TABLE),
    ("size,\nw,h\n1,2\n", {"header_rows": 2}, {"size.w": [1], "size.h": [2]}),
    ("a,b\n,\n1,2\n", {"header_rows": 2}, {"a": [1], "b": [2]}),
    ("k,v\n1,[1 2]\n2,\n3,[0.5]\n", {"array": "v"}, {"k": [1, 2, 3], "v": [[1, 2], None, [0.5]]}),
    ("[1 2]\n[3 4]\n", {"array": "c0"}, {"c0": [[1, 2], [3, 4]]}),
    # These only resemble a misread.
    (SHOPS + "Total,3,2.5\n", {}, {"shop": [*"ABC", "Total"], "n": [2, 7, 4, 3], "sum": [1.5, 2.25, 8, 2.5]}),
    (SHOPS + "D,900,700\n", {}, {"shop": [*"ABCD"], "n": [2, 7, 4, 900], "sum": [1.5, 2.25, 8, 700]}),
    ("k,v\na,1\nb,2\nc,3\n", {}, {"k": [*"abc"], "v": [1, 2, 3]}),
    ("name\nstd::map\nstd::set\n", {}, {"name": ["std::map", "std::set"]}),
    ("word\nthe\nword\n", {"header": True}, {"word": ["the", "word"]}),
    ("<html>a</html>,1\n<html>b</html>,0\n", {}, {"c0": ["<html>a</html>", "<html>b</html>"], "c1": [1, 0]}),
    ("a,x\nb,y\na,x\nb,y\n", {}, {"c0": [*"abab"], "c1": [*"xyxy"]}),
    ("1 10:30\n2 11:00\n", {}, {"c0": [1, 2], "c1": [37_800 * 10**6, 39_600 * 10**6]}),
    ("1,2,3,4\n2,3,4,5\n3,4,5,6\n4,5,6,7\n", {}, {f"c{n}": [n + 1, n + 2, n + 3, n + 4] for n in range(4)}),
    ("k;v\na;3,10\nb;2,50\nc;7\n", {}, {"k": [*"abc"], "v": [3.1, 2.5, 7]}),
    ("roll\n3d6\n1D4\n", {}, {"roll": ["3d6", "1D4"]}),
]
# fmt: on


@SIZES
@pytest.mark.parametrize(("content", "options", "expected"), READ)
def test_values(content, options, expected, size):
    with part_size(size):
        assert table_of(convert(written(content), **options)) == expected


@pytest.mark.parametrize(
    ("late", "problem"),
    [("k,v\n1,2\n", "header comes again"), ("Total,6000\n", "totals"), (",6000\n", "totals"), ("a\rb,2\n", r"\(CR\)")],
)
def test_a_fault_in_a_late_part(late, problem):
    with part_size(20_000), pytest.raises(SourceError, match=f"line 3,002.*{problem}"):
        convert(written("k,v\n" + "x,2\n" * 3000 + late))


def test_skipping_a_row_with_a_cr_skips_all_of_it():
    assert lists(convert(written("k,t\n1,a\rb\n2,c\n3,d\n"), on_error="skip")) == {"k": [2, 3], "t": ["c", "d"]}


@pytest.mark.parametrize("cell", ["[1 2", "[1,,2]", "[1 [2]]", "[1] [2]", "[a]", "1,5 2,5", "[0 ... 9]"])
def test_a_cell_that_is_no_array(cell):
    written(f"k;v\n1;[1 2 3]\n2;{cell}\n3;[4 5 6]\n")
    with pytest.raises(SourceError, match='line 3, column "v"'):
        convert("t.csv", array="v")
    assert lists(convert("t.csv", array="v", on_error="skip")) == {"k": [1, 3], "v": [[1, 2, 3], [4, 5, 6]]}


def test_array_needs_its_column():
    with pytest.raises(UsageError, match="array=: there is no column"):
        convert(written(SHOPS), array="shops")


def test_files_with_other_delimiters_keep_their_own_decimal_marks():
    written("k,v\n3,1.234\n", "all/a.csv")
    written("k;v\n1;1,5\n", "all/b.csv")
    assert lists(convert("all"))["v"] == [1.234, 1.5]


# fmt: off
INHERITED = [
    ("k;v\n1;2,5\n", {"decimal": ","}, "k,v\n1,1.500\n", [1500]),
    ("k;v\n1;2,5\n", {"decimal": ","}, "k;v\n1;1.5\n", [1.5]),
    ("k\tv\n1\t2,5\n", {}, "k\tv\n1\t1.500\n", [1500]),
    ("k;v\n1;2,5\n", {}, "k,v\n1,1.500\n", [1.5]),
    ("k,v\n1,Уфа\n".encode("cp1251"), {"encoding": "cp1251"}, "k,v\n1,Саратов\n".encode("cp1251"), ["Саратов"]),
    ("k,v\n1,Уфа\n".encode("cp1251"), {"encoding": "cp1251"}, "k,v\n1,Саратов\n", ["Саратов"]),
    ("k,v\n1,Уфа\n".encode("cp1251"), {"encoding": "cp1251"}, "k,v\n1,Саратов\n".encode("utf-16"), ["Саратов"]),
    ("k,v\n1,x\n", {"encoding": "cp1251"}, ("k,v\n" + "1,x\n" * 2000 + "1,Уфа\n").encode("cp1251"),
     ["x"] * 2000 + ["Уфа"]),
    ('k,v\n1,"a\n', {"quoting": False}, 'k,v\n1,"b"\n', ['"b"']),
    ("k,v\n1,a\n", {"escape": "\\"}, 'k,v\n1,"\\"b"\n', ['"b']),
    ("k::v\n1::2\n", {"delimiter": "::"}, "k::v\n1::3\n", [3]),
    ("k,v\ns,m\n1,2\n", {"header_rows": 2}, "k,v\ns,m\n1,3\n", [3]),
    ("k,v\ns,m\n1,2\n", {"header_rows": 2}, "k,v\n1,3\n2,4\n", [3, 4]),
    ("k,v\n1,2\nEnd\n", {"skip_footer": 1}, "k,v\n1,3\nEnd\n", [3]),
    ("k,v,y\n1,1 2,3 4\n", {"array": "v,y", "drop": "y"}, "k,v\n1,5 6\n", [[5, 6]]),
    ("k,v\n1,$2\n", {"dtype": "v=float32"}, "k,v\n1,$3.5\n", [3.5]),
]
# fmt: on


@pytest.mark.parametrize(("first", "options", "later", "values"), INHERITED, ids=range(len(INHERITED)))
def test_later_files_are_read_as_the_first_was(first, options, later, values):
    base = folder_of(convert(written(first, "first.csv"), **options))
    like = folder_of(convert(written(later), like=base))
    assert lists(like)["v"] == lists(convert("t.csv", like=like))["v"] == values
    for split in ("second", "third"):
        assert lists(npy2tfrec.convert("t.csv", base, append=True, split=split), split)["v"] == values


def test_what_is_assumed_outlasts_a_file_that_has_no_need_of_it():
    dataset = convert(written("k;v\nУфа;2,5\n".encode("cp1251")), encoding="cp1251")
    for content in ("k;v\nx;1.5\n", "k;v\nОрёл;1.500\n"):
        dataset = convert(written(content.encode("cp1251")), like=folder_of(dataset))
    assert lists(dataset) == {"k": ["Орёл"], "v": [1500]}


def test_a_few_rows_that_count_up_are_not_totals():
    write({"t.csv": "a,b\n0,0\n1,10\n2,20\n3,30\n"})
    assert lists(convert("t.csv"))["a"] == [0, 1, 2, 3]


def test_parts_without_a_header_name_the_flag_that_reads_them():
    write({"d/part-0.csv": "red,apple\ngreen,pear\n", "d/part-1.csv": "black,fig\n"})
    assert "header=False" in refusal("d")
    assert lists(convert("d", header=False))["c1"] == ["apple", "pear", "fig"]


def test_a_later_file_inherits_the_layout_only_if_it_has_it():
    write({"a.csv": "Title\nk;v\n1;2\n", "b.csv": "Title\nk;v\n3;4\n", "c.csv": "k,v\n5,6\n"})
    npy2tfrec.convert("a.csv", "data", delimiter=";", skip_rows=1, header=True)
    assert "--skip-rows" in notes(npy2tfrec.convert("b.csv", "data", append=True))
    assert lists(npy2tfrec.convert("c.csv", "data", append=True)) == {"k": [1, 3, 5], "v": [2, 4, 6]}
