"""`python -m cudrv`."""

import sys

from cudrv.cli import main

sys.exit(main())
