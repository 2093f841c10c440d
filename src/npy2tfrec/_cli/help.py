"""--help, which lists the common flags and fits a screen, and --help-all, which lists every flag by section."""

from typing import Any

import click

#: The context's `meta` has this key if every flag is to be listed.
SHOWS_ALL = "npy2tfrec.shows_all_flags"
_GENERAL_SECTION = "Options"
_WIDEST_FLAG = 26


class SectionedOption(click.Option):
    """A flag that --help-all lists under the heading `section`. If it is common, --help lists it too."""

    def __init__(self, *arguments: Any, section: str, is_common: bool, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.section = section
        self.is_common = is_common


class SectionedCommand(click.Command):
    """A command with too many flags for one screen. Only --help-all shows its epilog."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.params.append(
            click.Option(
                ["--help-all"],
                is_flag=True,
                is_eager=True,
                expose_value=False,
                callback=_show_all_flags,
                help="Show every flag and exit.",
            )
        )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records_by_section: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            section = _section_of(parameter, shows_all=SHOWS_ALL in ctx.meta)
            record = parameter.get_help_record(ctx)
            if section and record:
                records_by_section.setdefault(section, []).append(record)
        for section, records in records_by_section.items():
            with formatter.section(section):
                formatter.write_dl(records, col_max=_WIDEST_FLAG)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if SHOWS_ALL in ctx.meta:
            super().format_epilog(ctx, formatter)


def _section_of(parameter: click.Parameter, *, shows_all: bool) -> str | None:
    """Return the heading under which a parameter is listed, or None if it is not listed."""
    if not isinstance(parameter, click.Option):
        return None
    if not isinstance(parameter, SectionedOption):
        return _GENERAL_SECTION
    if shows_all:
        return parameter.section
    return _GENERAL_SECTION if parameter.is_common else None


def _show_all_flags(ctx: click.Context, _: click.Parameter, is_given: bool) -> None:
    if is_given and not ctx.resilient_parsing:
        ctx.meta[SHOWS_ALL] = True
        click.echo(ctx.get_help())
        ctx.exit()
