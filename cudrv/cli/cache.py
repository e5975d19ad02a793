"""`cudrv cache`."""

import argparse
import json

import cudrv
from cudrv.compiler import cache, cache_writes
from cudrv.sizes import format_size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    parser.add_argument("--clear", action="store_true", help="the same as the action")
    parser.add_argument("--json", action="store_true", help="print a JSON object")


def run(arguments: argparse.Namespace) -> int:
    if arguments.clear or arguments.action == "clear":
        cache_writes.clear()
    files, limit = cache_writes.files(), cudrv.configure().cache_bytes
    entries, nbytes = sum(file.path.endswith(cache.BINARY) for file in files), sum(file.nbytes for file in files)
    if arguments.json:
        print(json.dumps({"folder": cache.folder(), "entries": entries, "bytes": nbytes, "limit": limit}))
    else:
        print(f"folder   {cache.folder()}\nentries  {entries}")
        print(f"size     {format_size(nbytes)} " + (f"of {format_size(limit)}" if limit else "(the cache is off)"))
    return 0
