"""Runs in the project's interpreter, 3.8 or later, with the standard library alone: `python DRIVER REQUEST.json`."""

import gc
import sys

if __name__ == "__main__":
    gc.disable()  # Until the framework is imported.
    from _testmend import main

    sys.exit(main(sys.argv[1]))
