"""The program's entry point: it prepares the process, runs a command, and turns errors into exit statuses."""

import gc
import io
import os
import signal
import sys
from typing import NoReturn

import click

from .._errors import Npy2TfrecError, UsageError
from .._storage.system import STOP_SIGNALS
from .commands import BAD_DATA, INTERRUPTED, WRONG_CALL, cli
from .terminal import say, say_error


def main() -> NoReturn:
    _prepare_process()
    _prepare_streams()
    status = _run_command()
    gc.freeze()  # Python would otherwise search all objects for cycles once more as it exits.
    sys.exit(status)


def _prepare_process() -> None:
    """Change settings of the whole process. Only the command line may: the library runs in someone else's program."""
    # We use no BLAS, and its idle threads spin while ours need the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A thread back from I/O or NumPy would otherwise wait 5 ms for the GIL, with a core standing idle.
    sys.setswitchinterval(0.0001)
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, _interrupt)


def _interrupt(*_: object) -> NoReturn:
    """Handle a signal as if it were Ctrl-C."""
    raise KeyboardInterrupt


def _prepare_streams() -> None:
    """Make sure that printing fails neither on a closed stream nor on a character that its encoding lacks."""
    # A stream that the caller closed is None.
    sys.stdout = sys.stdout or io.StringIO()
    sys.stderr = sys.stderr or io.StringIO()
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")


def _run_command() -> int:
    """Run the command that the arguments name, print any error, and return the exit status."""
    try:
        # We expand globs ourselves, so Click must not do so on Windows. A command that ends normally returns None.
        return cli.main(prog_name="npy2tfrec", standalone_mode=False, windows_expand_args=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except Npy2TfrecError as error:
        say_error(error)
        return WRONG_CALL if isinstance(error, UsageError) else BAD_DATA
    except OSError as error:
        # The library reports failures of its own files, so this is mostly a failure to print.
        say(f"Error: {error}", err=True)
        sys.stdout = io.StringIO()  # Python would otherwise try to flush it again as it exits.
        return BAD_DATA
    except MemoryError:
        say_error(Npy2TfrecError("Out of memory.", "Try a lower --memory-mb, fewer --workers or a shorter --head."))
        return BAD_DATA
    except click.Abort:
        return INTERRUPTED
