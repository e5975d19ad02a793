"""`python -m cudrv.sim`: run a program, and the processes that it starts, on simulated GPUs."""

import os
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import NoReturn

from cudrv.sim import loader
from cudrv.sim.model import CARDS, DRIVERS, Model


def main(arguments: list[str]) -> NoReturn:
    parser = ArgumentParser(
        prog="python -m cudrv.sim",
        usage="%(prog)s [options] (script.py | -m module | -c code | --exec program) [args]",
        description="Run a program on simulated GPUs. It exits with 1 if a race or a fault was reported.",
        allow_abbrev=False,
    )
    parser.add_argument("--devices", type=int, default=1, metavar="N", help="how many GPUs (default: 1)")
    parser.add_argument(
        "--memory", default=loader.DEFAULT_MEMORY, metavar="SIZE", help="of each (default: %(default)s)"
    )
    parser.add_argument("--gpu", choices=CARDS, default="h100", help="the card to pose as (default: %(default)s)")
    parser.add_argument("--driver", type=int, choices=DRIVERS, help="the driver's release to pose as")
    parser.add_argument("--no-pools", action="store_true", help="have no memory pools, as a vGPU")
    parser.add_argument("--peer-access", action="store_true", help="let the GPUs reach each other's memory")
    parser.add_argument("--exec", action="store_true", help="run a native program, such as one linked with -lcuda")
    parser.add_argument("--stub", type=Path, metavar="DIR", help="only write a libcuda.so to link such a program with")
    own = _count_own(arguments)
    options, program = parser.parse_args(arguments[:own]), arguments[own:]
    if options.stub:
        try:
            loader.write_stub(options.stub)
        except OSError as error:
            parser.error(str(error))
        sys.exit(0)
    if not program:
        parser.error("name a script, or a module with -m")
    try:
        devices, memory = loader.check_devices(options.devices), loader.parse_size(options.memory)
    except ValueError as error:
        parser.error(str(error))
    model = Model(options.gpu, options.driver, not options.no_pools, options.peer_access)
    environment = loader.environment(devices, memory, model, os.environ)
    if options.exec:
        try:
            os.execvpe(program[0], program, environment | loader.python_for_native_programs())
        except OSError as error:
            parser.error(f"{program[0]} cannot be run: {error.strerror}")
    # A fresh interpreter runs the program exactly as `python` would, and has not yet loaded a real driver.
    os.execve(sys.executable, [sys.executable, *program], environment)


def _count_own(arguments: list[str]) -> int:
    """How many leading arguments are ours. Later ones are the program's, even if they look the same."""
    count = 0
    while count < len(arguments) and (arguments[count].startswith("--") or arguments[count] == "-h"):
        count += 2 if arguments[count] in ("--devices", "--memory", "--gpu", "--driver", "--stub") else 1
    return count


if __name__ == "__main__":
    main(sys.argv[1:])
