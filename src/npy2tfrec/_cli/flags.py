"""The flags of a conversion, made from the options' own declarations, and --help in sections."""

from collections.abc import Callable
from typing import Any

import click

from .._errors import flag_of
from .._options.convert import declared_options
from .._sources.registry import FORMATS


class Flag(click.Option):
    def __init__(self, *arguments: Any, section: str, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.section = section


class SectionedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=26)


def conversion_flags(*chosen: str) -> Callable[[Any], Any]:
    """Flags by section or by name. One is None unless it is given, so the defaults stay with the options."""

    def decorate(command: Any) -> Any:
        for option in reversed(declared_options()):
            facts, name = option.metadata, flag_of(option.name)
            if facts["section"] not in chosen and option.name not in chosen:
                continue
            settings = {"cls": Flag, "section": facts["section"], "default": None}
            settings["help"] = facts["help"] + f" Such as {', '.join(FORMATS)}." * (option.name == "format")
            if not facts["metavar"]:
                name += "" if option.default is False else f"/--no-{name[2:]}"
                settings["is_flag"] = True
            else:
                settings |= {"metavar": facts["metavar"], "multiple": option.default == ()}
                settings["type"] = click.Choice(facts["choices"]) if facts["choices"] else facts["kind"]
                if facts["metavar"] in ("DATASET", "DIR"):
                    settings["type"] = click.Path(readable=False)  # So that a shell completes it.
                if option.default:
                    settings["help"] += f" Default: {option.default:{'g' if facts['kind'] is float else ''}}."
            command = click.option(name, option.name, **settings)(command)
        return command

    return decorate
