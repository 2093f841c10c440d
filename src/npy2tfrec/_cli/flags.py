"""The flags of a conversion, made from the options' own declarations."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

from .._options.convert import Options
from .._options.declaration import Declaration, Flag, declarations
from .._sources.registry import FORMATS
from .._wording import flag_of
from .help import SectionedOption

#: This type only makes a shell complete paths. It checks nothing, since the library says what is wrong with a path.
PATH = click.Path(readable=False)


def conversion_flags(*sections_or_names: str, has_common_flags: bool = False) -> Callable[[Any], Any]:
    """Return a decorator that gives a command the flags of those sections, and of the options with those names.

    A flag that is not given has the value None, or () if it is repeatable, so that the defaults stay with `Options`.
    Without `has_common_flags`, only --help-all lists these flags.
    """

    def decorate(command: Any) -> Any:
        # Click lists first the flag that was added last.
        for name, declaration in reversed(declarations(Options).items()):
            flag = declaration.flag
            if flag is not None and (flag.section in sections_or_names or name in sections_or_names):
                add_flag = _switch_flag if flag.is_switch else _value_flag
                shown = replace(flag, is_common=flag.is_common and has_common_flags)
                command = add_flag(name, declaration, shown)(command)
        return command

    return decorate


def _switch_flag(name: str, declaration: Declaration, flag: Flag) -> Callable[[Any], Any]:
    """Return the decorator for a flag without a value. It has a --no- form too, unless it is off by default."""
    spelling = flag_of(name)
    if declaration.default is not False:
        spelling += "/" + flag_of(f"no_{name}")
    return click.option(
        spelling,
        name,
        cls=SectionedOption,
        section=flag.section,
        is_common=flag.is_common,
        is_flag=True,
        default=None,
        help=declaration.help,
    )


def _value_flag(name: str, declaration: Declaration, flag: Flag) -> Callable[[Any], Any]:
    """Return the decorator for a flag that takes a value."""
    return click.option(
        flag_of(name),
        name,
        cls=SectionedOption,
        section=flag.section,
        is_common=flag.is_common,
        metavar=flag.metavar,
        type=_click_type(flag),
        multiple=declaration.is_repeatable,
        default=None,
        help=_value_help(name, declaration),
    )


def _click_type(flag: Flag) -> Any:
    if flag.choices:
        return click.Choice(flag.choices)
    if flag.is_path:
        return PATH
    return flag.value_type


def _value_help(name: str, declaration: Declaration) -> str:
    """Return the help of a flag that takes a value, with its default."""
    text = declaration.help
    if name == "format":  # The declaration cannot list the formats, since they lie in a layer above it.
        text += f" The formats are {', '.join(FORMATS)}."
    default = declaration.default
    if isinstance(default, float):
        text += f" Default: {default:g}."
    elif default:
        text += f" Default: {default}."
    return text
