"""The signatures of the public functions: the types of their paths, and their options as keywords for `help()`."""

import inspect
import os
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from .declaration import Declaration, declarations

if TYPE_CHECKING:
    from .._format.manifest import Manifest

Documented = TypeVar("Documented", bound=Callable[..., Any])

Path: TypeAlias = "str | os.PathLike[str]"
Dataset: TypeAlias = "str | os.PathLike[str] | Manifest"
#: A dataset, arrays, or what `from_arrays` or `mix` returns. Arrays of other libraries have no common type.
Data: TypeAlias = Any

_INDENT = "    "
_HELP_WIDTH = 110


def with_options(options_class: type) -> Callable[[Documented], Documented]:
    """Return a decorator that shows each option of `options_class` in place of `**options`.

    It changes the signature of a function or of a class's constructor, and the `**options:` line of the docstring.
    """
    options = declarations(options_class)

    def decorate(documented: Documented) -> Documented:
        function: Any = documented
        if isinstance(documented, type):
            function = vars(documented)["__init__"]
        function.__signature__ = _expand_signature(inspect.signature(function), options)
        documented.__doc__ = _expand_docstring(documented.__doc__ or "", options)
        return documented

    return decorate


def _expand_signature(signature: inspect.Signature, options: dict[str, Declaration]) -> inspect.Signature:
    """Replace the last parameter, which is `**options`, by a keyword for each option."""
    parameters = list(signature.parameters.values())[:-1]
    for name, declaration in options.items():
        default = None if declaration.is_repeatable else declaration.default
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=declaration.accepts)
        )
    return signature.replace(parameters=parameters)


def _expand_docstring(docstring: str, options: dict[str, Declaration]) -> str:
    """Replace the `**options:` line by the help of each option."""
    entries = [
        textwrap.fill(f"{name}: {declaration.help}", _HELP_WIDTH, subsequent_indent=_INDENT)
        for name, declaration in options.items()
    ]
    options_help = textwrap.indent("\n".join(entries), _INDENT)
    return inspect.cleandoc(docstring).replace(f"{_INDENT}**options:", options_help)
