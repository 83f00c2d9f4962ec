"""The trtmend command."""

import os
import signal
import sys

from trtmend._errors import MissingError
from trtmend._program import environment, program


def main() -> None:
    # Python ignores it, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execve(program(), ["trtmend", *sys.argv[1:]], environment())
    except (MissingError, OSError) as error:
        print(f"trtmend: {error}", file=sys.stderr)
        sys.exit(MissingError.exit_code)


if __name__ == "__main__":
    main()
