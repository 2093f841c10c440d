"""The flags of a conversion, made from the options' own declarations, and --help in sections."""

from collections.abc import Callable
from typing import Any

import click

from .._options.convert import Options
from .._options.declaration import Declaration, Flag, declarations
from .._sources.registry import FORMATS
from .._wording import flag_of

#: This type only makes a shell complete paths. It checks nothing, since the library says what is wrong with a path.
PATH = click.Path(readable=False)


class SectionedOption(click.Option):
    """A flag that --help lists under a heading of its own choice."""

    def __init__(self, *arguments: Any, section: str, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.section = section


class SectionedCommand(click.Command):
    """A command whose --help groups its flags by section."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the flags under a heading for each section, in place of Click's single list."""
        records_by_section: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if not isinstance(parameter, click.Option):
                continue
            section = parameter.section if isinstance(parameter, SectionedOption) else "Options"
            record = parameter.get_help_record(ctx)
            if record:
                records_by_section.setdefault(section, []).append(record)
        for section, records in records_by_section.items():
            with formatter.section(section):
                formatter.write_dl(records, col_max=26)


def conversion_flags(*sections_or_names: str) -> Callable[[Any], Any]:
    """Return a decorator that gives a command the flags of those sections, and of the options with those names.

    A flag that is not given has the value None, or () if it is repeatable, so that the defaults stay with `Options`.
    """

    def decorate(command: Any) -> Any:
        # Click lists first the flag that was added last.
        for name, declaration in reversed(declarations(Options).items()):
            flag = declaration.flag
            if flag is not None and (flag.section in sections_or_names or name in sections_or_names):
                add_flag = _switch_flag if flag.is_switch else _value_flag
                command = add_flag(name, declaration, flag)(command)
        return command

    return decorate


def _switch_flag(name: str, declaration: Declaration, flag: Flag) -> Callable[[Any], Any]:
    """Return the decorator for a flag without a value. It has a --no- form too, unless it is off by default."""
    spelling = flag_of(name)
    if declaration.default is not False:
        spelling += "/" + flag_of(f"no_{name}")
    return click.option(
        spelling, name, cls=SectionedOption, section=flag.section, is_flag=True, default=None, help=declaration.help
    )


def _value_flag(name: str, declaration: Declaration, flag: Flag) -> Callable[[Any], Any]:
    """Return the decorator for a flag that takes a value."""
    return click.option(
        flag_of(name),
        name,
        cls=SectionedOption,
        section=flag.section,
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
        text += f" Such as {', '.join(FORMATS)}."
    default = declaration.default
    if isinstance(default, float):
        text += f" Default: {default:g}."
    elif default:
        text += f" Default: {default}."
    return text
