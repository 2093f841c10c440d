"""Refusing a repository of the Hugging Face Hub that has several subsets. They may overlap, or be unlike each other."""

import re
from fnmatch import fnmatchcase
from glob import escape

from ...._errors import UsageError
from ...._storage import Entry, Location
from ...._wording import listed, quoted, shell_word
from ..paths import names_below

_SUBSETS_TO_SHOW = 4
# The README starts with YAML. Only names and paths are wanted from it, which needs no YAML library.
_FRONT_MATTER = re.compile(r"\s*---\s*\n(.*?\n)---", re.S)
_CONFIGS = re.compile(r"^configs:.*\n((?:[-\s#].*\n)*)", re.M)
_NAME = re.compile(r"config_name:[ \t]*[\"']?([^\"'\r\n]+)")
_WORD = re.compile(r"[^\s\"'\[\],]+")
_NOT_PATHS = re.compile(r"(config_name|split):.*")


def check_is_one_subset(root: Location, entries: list[Entry]) -> None:
    """Refuse a folder's data files if its README declares that they belong to different subsets."""
    paths = ["/".join(names_below(entry, root)) for entry in entries]
    subsets = {}
    for name, words in _declared_subsets(root).items():
        patterns = [word for word in words if _matching(paths, [word])]
        if patterns:
            subsets[name] = patterns
    if len({tuple(_matching(paths, patterns)) for patterns in subsets.values()}) < 2:
        return
    choices = [
        f"{_sources_of(root, patterns, paths)} for {quoted(name)}"
        for name, patterns in list(subsets.items())[:_SUBSETS_TO_SHOW]
    ]
    everything = shell_word(f"{escape(str(root))}/**/*.{paths[0].rpartition('.')[2]}")
    raise UsageError(
        f"{root} has the subsets {listed(subsets)}, as its README.md says.",
        f"Name the files of one: {', or '.join(choices)}. To join them all, name {everything} instead.",
    )


def _declared_subsets(root: Location) -> dict[str, list[str]]:
    """Return the name of each subset, and the words about it that may be paths."""
    readme = (root / "README.md").entry()
    if readme is None or readme.is_folder:
        return {}
    front_matter = _FRONT_MATTER.match(readme.location.read_bytes().decode("utf-8-sig", "replace"))
    configs = _CONFIGS.search(front_matter[1]) if front_matter else None
    if not configs:
        return {}
    indent, _, _ = configs[1].lstrip("\r\n").partition("-")
    subsets = {}
    for config in re.split(rf"^{re.escape(indent)}-", configs[1], flags=re.M):
        name = _NAME.search(config)
        if name:
            words = _WORD.findall(_NOT_PATHS.sub("", config))
            subsets[name[1].strip()] = [word.removeprefix("./").rstrip("/") for word in words]
    return subsets


def _matching(paths: list[str], patterns: list[str]) -> list[str]:
    """Return the paths that a pattern matches, or that lie in a folder which one names."""
    globs = [glob for pattern in patterns for glob in (pattern, f"{pattern}/*", pattern.replace("**/", ""))]
    return [path for path in paths if any(fnmatchcase(path, glob) for glob in globs)]


def _sources_of(root: Location, patterns: list[str], paths: list[str]) -> str:
    """Return what to type for a subset: its folder if it has one to itself, and otherwise its patterns."""
    folder, _, _ = patterns[0].rpartition("/")
    if folder and _matching(paths, [folder]) == _matching(paths, patterns):
        patterns = [folder]
    return " ".join(shell_word(str(root / pattern)) for pattern in patterns)
