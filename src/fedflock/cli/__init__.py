"""The command line: thin commands over the Python functions, importing each only when run."""

import atexit
import gc
import os
import re
import sys

from fedflock.errors import FedflockError

_URL = re.compile(r"\b([a-z][a-z0-9+]+)://?[^\s)]*[@?][^\s)]*", re.IGNORECASE)


def main() -> None:
    if sys.argv[1:2] not in (["join"], ["watch"]):  # Those would rather keep their memory flat.
        # Importing PyTorch makes a million lasting objects. Sweeping them, during the import and
        # again at exit, costs a second.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)

    import click

    from fedflock.cli.commands import app

    try:
        status = app(prog_name="fedflock", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        print(error.format_message())
        status = 0
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "fedflock"
        message = _URL.sub(r"\1://...", error.format_message())  # It may hold a password.
        status = _fail(f"{message} See `{command} --help`.", 2)
    except FedflockError as error:
        status = _fail(str(error))
    except ModuleNotFoundError as error:
        package = (error.name or "fedflock").partition(".")[0]
        if package == "fedflock":
            raise
        status = _fail(
            f"This command needs {package}, which is not installed here: "
            "run `pip install .` in fedflock's folder for the full install."
        )
    except MemoryError:
        status = _fail("Out of memory: close other programs, or lower image.size.")
    except OSError as error:
        status = _fail(_explain(error))
    if status == 130:
        print("Interrupted. A run continues with --resume.", file=sys.stderr, flush=True)
        os._exit(status)  # Sites' threads would otherwise finish their round first.
    sys.exit(status)


def _explain(error: OSError) -> str:
    import errno

    cause = (
        f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)
    )
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{cause}: free some space, then repeat the command (with --resume for a run)."
    return f"{cause}."


def _fail(message: str, status: int = 1) -> int:
    from fedflock.progress import printable

    print(f"Error: {printable(message)}", file=sys.stderr)
    return status
