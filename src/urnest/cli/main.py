"""The `urnest` command."""

import gc
from collections import Counter
from typing import Any

import click

from urnest import __version__
from urnest.cli.compare import compare_command
from urnest.cli.estimate import estimate_command
from urnest.cli.plan import plan_command
from urnest.cli.pool import pool_command
from urnest.cli.regress import regress_command
from urnest.cli.species import species_command
from urnest.cli.watch.command import watch_command
from urnest.errors import InputError, InputTypeError
from urnest.reporting.text import escape_unprintable

_GC_THRESHOLD = 200_000
"""Allocations between garbage collections; a short run then needs none."""


def _reject_repeated_options(command: click.Command, arguments: list[str]) -> None:
    """Click would silently keep only the last value of a single-valued option."""
    context = click.Context(command, resilient_parsing=True)
    _, _, parameters = command.make_parser(context).parse_args(list(arguments))
    for option, count in Counter(parameters).items():
        if (
            count > 1
            and isinstance(option, click.Option)
            and not (option.multiple or option.is_flag)
        ):
            raise click.UsageError(f"{option.opts[0]} was given {count} times; it takes one value")


class _CommandGroup(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            _reject_repeated_options(command, arguments)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> Any:
        """Report input and system errors in one line, without a traceback."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits without a message
        except (InputError, InputTypeError, OSError, ModuleNotFoundError) as error:
            raise click.ClickException(escape_unprintable(error)) from None


@click.group(cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="urnest")
def main() -> None:
    """Predictive distributions and credible intervals from a table."""


main.add_command(estimate_command)
main.add_command(compare_command)
main.add_command(plan_command)
main.add_command(pool_command)
main.add_command(regress_command)
main.add_command(species_command)
main.add_command(watch_command)


def run() -> None:
    """The entry point of the console script."""
    # Imports create many long-lived objects, and collecting them takes a third of a short run.
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)
    try:
        main(prog_name="urnest")
    finally:
        gc.freeze()
