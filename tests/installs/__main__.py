"""Install cudrv as users would, into new environments outside the checkout, and run it there."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from installs import advice, bundle, environments, matrix, resolution, ways

CHECKS = (*ways.WAYS, *matrix.CELLS, "advice", "bundle", "resolution")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=CHECKS)
    parser.add_argument("--extra", default="cu13", help=f"for {', '.join(ways.WAYS)}")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory(prefix="cudrv-installs-") as name:
        top = Path(name)
        sdist, wheel = environments.build(top)
        for check in arguments.only:
            if check in ways.WAYS:
                ways.check(check, arguments.extra, sdist, wheel, top / check)
            elif check in matrix.CELLS:
                matrix.check(check, sdist, wheel, top / check)
            elif check == "advice":
                advice.check(wheel, top / check)
            elif check == "bundle":
                bundle.check(wheel, top / check)
            else:
                resolution.check(top / check)
            shutil.rmtree(top / check)


main()
