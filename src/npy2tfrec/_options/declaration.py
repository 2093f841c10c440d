"""How an option is declared.

An option is one field of `Options` (for writing) or of `ReadOptions` (for reading):

    folds: int | None = declare("Equal splits ...", default=None, parse=whole_number(2), flag=Flag(SPLITS, "K", int))

Its check, its default, its flag, its help and its keyword all come from that field. Type checkers cannot follow this,
so after adding or changing an option, run `scripts/write_typed_dicts.py` to write the keywords out for them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class Flag:
    """How an option appears on the command line."""

    #: The heading in --help-all.
    section: str
    #: The placeholder for the value in --help. A flag without one is a switch.
    metavar: str = ""
    #: The flag's text is converted to this before it is parsed.
    value_type: type = str
    choices: tuple[str, ...] = ()
    #: Whether a shell should complete the value as a path.
    is_path: bool = False
    #: Whether --help lists it. Only --help-all lists the others.
    is_common: bool = False

    @property
    def is_switch(self) -> bool:
        return not self.metavar


@dataclass(frozen=True)
class Declaration:
    """All that is known of one option. `declare` describes the attributes."""

    help: str
    default: Any
    parse: Callable[[Any], Any]
    accepts: str
    flag: Flag | None
    shapes_output: bool
    preprocesses: bool

    @property
    def is_repeatable(self) -> bool:
        """Whether the option holds any number of values."""
        return self.default == ()


def declare(
    help: str,
    *,
    default: Any,
    parse: Callable[[Any], Parsed],
    accepts: str = "",
    flag: Flag | None = None,
    shapes_output: bool = True,
    preprocesses: bool = False,
) -> Parsed:
    """Return a dataclass field that is an option.

    Args:
        help: The description in --help and in `help()`.
        default: The attribute's value if the option is not given. With (), the flag may be repeated.
        parse: Turns what the user passed into the attribute's value, or raises a ValueError that says what to give.
        accepts: The type that users may pass, as source code. Default: the field's own annotation.
        flag: For an option of a conversion, how it appears on the command line.
        shapes_output: For an option of a conversion, whether the manifest records it and resume= must repeat it.
        preprocesses: For an option of `load`, whether it shapes the inputs or labels, so that a `Preprocessor` has it.
    """
    declaration = Declaration(help, default, parse, accepts, flag, shapes_output, preprocesses)
    return field(default=default, metadata={"declaration": declaration})


def declarations(options_class: type) -> dict[str, Declaration]:
    """Return the options of a dataclass by name, in their order.

    The class's module must have `from __future__ import annotations`, which keeps each annotation as source code.
    """
    by_name = {}
    for class_field in fields(options_class):
        declaration = class_field.metadata.get("declaration")
        if declaration is not None:
            by_name[class_field.name] = replace(declaration, accepts=declaration.accepts or class_field.type)
    return by_name
