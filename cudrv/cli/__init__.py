"""The `cudrv` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import cudrv
from cudrv.cli import cache, compile, demo, info, mersenne


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="cudrv", description="CUDA from Python at driver level.")
    parser.add_argument("--version", action="version", version=f"cudrv {cudrv.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the devices and libraries, or what is missing")
    demo_parser = commands.add_parser("demo", help="find a signal's strongest frequencies on the GPU")
    demo_parser.add_argument("file", nargs="?", type=Path, metavar="FILE.wav", help="by default, three made-up tones")
    demo_parser.add_argument("--picture", type=Path, metavar="FILE.png", help="save a spectrogram of the signal")
    compile.add_arguments(
        commands.add_parser("compile", help="compile .cu files into the cache, and list their kernels")
    )
    cache.add_arguments(commands.add_parser("cache", help="show or clear the disk cache"))
    mersenne.add_arguments(commands.add_parser("mersenne", help="look for factors of a Mersenne number"))
    arguments = parser.parse_args(argv)
    try:
        if arguments.command == "compile":
            return compile.run(arguments)
        if arguments.command == "cache":
            return cache.run(arguments)
        if arguments.command == "mersenne":
            return mersenne.run(arguments)
        return info.run() if arguments.command == "info" else demo.run(arguments.file, arguments.picture)
    except (cudrv.Error, OSError, ValueError) as error:
        print(f"cudrv: {error}", file=sys.stderr)
        return 2
    except MemoryError:
        print("cudrv: out of host memory. Give it a smaller input, or more memory.", file=sys.stderr)
        return 2
