"""The `glsl-dump` command, which is also `python -m kerneline`."""

import signal
import sys

from . import _native


def main() -> int:
    # Python's own handler would only run once the command has ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["glsl-dump", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
