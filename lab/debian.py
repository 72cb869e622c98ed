# SPDX-License-Identifier: GPL-2.0-only
"""Downloads and unpacks Debian packages, without privilege and without installing them."""

import argparse
import sys
from pathlib import Path

from . import cache
from .archive import Archive
from .report import LabError, progress


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m lab.debian", description=__doc__)
    unpack = parser.add_subparsers(required=True, dest="command").add_parser(
        "unpack", help="unpack packages, without their dependencies")
    unpack.add_argument("suite")
    unpack.add_argument("packages", nargs="+", metavar="package")
    unpack.add_argument("--into", required=True, type=Path, metavar="DIR")
    args = parser.parse_args()
    try:
        native = cache.run_tool("dpkg", "--print-architecture").strip()
        versions = Archive(args.suite, architecture=native).unpack(args.packages, args.into)
    except (LabError, OSError) as error:
        progress(str(error))
        return 1
    for name, version in versions.items():
        progress(f"unpacked {name} {version}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
