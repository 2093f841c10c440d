"""Write src/npy2tfrec/_options/typed_dicts.py from the options' declarations. Run it in the project's environment."""

from pathlib import Path

from npy2tfrec._options.convert import Options
from npy2tfrec._options.declaration import declarations
from npy2tfrec._options.load import ReadOptions

TARGET = Path(__file__).resolve().parents[1] / "src/npy2tfrec/_options/typed_dicts.py"

# This imports every name that the type of a keyword uses.
HEADER = '''\
"""The options as keywords, for type checkers and editors. Do not edit: scripts/write_typed_dicts.py writes this."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypedDict

from .._format.manifest import Manifest
'''


def typed_dict_source(class_name, options_class):
    """Return the source of a TypedDict that has a key for each option of `options_class`."""
    lines = [
        f"class {class_name}(TypedDict, total=False):",
        f'    """The keywords that `{options_class.__name__}.parse` takes."""',
        "",
    ]
    for name, declaration in declarations(options_class).items():
        annotation = declaration.accepts.replace("'", '"')  # The formatter wants double quotes.
        lines.append(f"    {name}: {annotation}")
    return "\n".join(lines) + "\n"


def module_source():
    classes = [typed_dict_source("ConvertKeywords", Options), typed_dict_source("ReadKeywords", ReadOptions)]
    return "\n\n".join([HEADER, *classes])


if __name__ == "__main__":
    TARGET.write_text(module_source(), newline="\n")
