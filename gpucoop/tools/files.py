"""What both commands do with files and with errors."""

import sys
from collections.abc import Callable
from pathlib import Path

from gpucoop.errors import Error, InvalidValueError


def read_text(path: str | None) -> tuple[str, str]:
    """The text of a file or of standard input, and its name."""
    name = "<stdin>" if path in (None, "-") else str(path)
    content = sys.stdin.buffer.read() if name == "<stdin>" else Path(name).read_bytes()
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n"), name
    except UnicodeDecodeError as error:
        raise InvalidValueError(f"{name} is not text: byte {error.start} is no UTF-8") from None


def run_command(name: str, command: Callable[[], None]) -> None:
    """A mistake of the user's ends the command with a message, and without a traceback."""
    try:
        command()
    except (Error, OSError) as error:
        sys.exit(f"{name}: error: {error}")
    except RecursionError:
        sys.exit(f"{name}: error: the input is nested too deeply")
    except KeyboardInterrupt:
        sys.exit(130)
