"""Runs in the project's interpreter, 3.8 or later, with the standard library alone: `python DRIVER REQUEST.json`."""

import sys

if __name__ == "__main__":
    from _testmend import main

    sys.exit(main(sys.argv[1]))
