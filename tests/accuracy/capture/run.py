"""Make real client libraries fail against loopback servers, and record their errors.

Usage: python run.py OUTPUT.jsonl

Needs Linux, PostgreSQL, micromamba, Node, a JDK with Maven, and Go. Everything else is installed
in ~/.cache/exception-router/capture. The scenarios and their labels are in scenarios/.
"""

import os
import sys

sys.dont_write_bytecode = True

import install  # noqa: E402

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    install.everything()
    os.execl(install.PYTHON, install.PYTHON, "-B", install.HERE / "record.py", sys.argv[1])
