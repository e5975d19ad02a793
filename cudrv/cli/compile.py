"""`cudrv compile`."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import cudrv
from cudrv.compiler import target
from cudrv.compiler.binaries import bundle, elf
from cudrv.compiler.c_header import header_of
from cudrv.compiler.types.ctype import format_signature
from cudrv.files import replace_contents
from cudrv.kernels.bundling import bundle_of
from cudrv.kernels.program import thread_capability

_USUAL_ARCH = "sm_90"
_BUNDLE = ".cudrv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument(
        "--arch",
        help=f"such as sm_90, compute_90 for PTX, or sm_80,sm_90 for a bundle. Default: the GPU's, else {_USUAL_ARCH}",
    )
    parser.add_argument("-I", dest="folders", action="append", default=[], metavar="DIR", help="a folder of headers")
    parser.add_argument("-D", dest="defines", action="append", default=[], metavar="NAME[=VALUE]", help="a macro")
    parser.add_argument(
        "--option", dest="options", action="append", default=[], metavar="=-OPTION", help="an option of NVRTC or nvcc"
    )
    parser.add_argument("--instance", dest="instances", action="append", default=[], metavar="'k<float>'")
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        metavar="PATH",
        help=f"write the binary, or a {_BUNDLE} bundle, to a file or folder",
    )
    parser.add_argument("--header", type=Path, metavar="PATH", help="write a C header that launches the kernels")
    parser.add_argument("--json", action="store_true", help="print a JSON list, with an object for each file")


def run(arguments: argparse.Namespace) -> int:
    """Compile each file, and return the exit status. A file that fails does not stop the others."""
    archs = [target.checked(arch.strip()) for arch in (arguments.arch or _default_arch()).split(",")]
    arch = archs[0]
    suffix = _BUNDLE if len(archs) > 1 else ".cubin" if arch.startswith("sm_") else ".ptx"
    outputs = _outputs(arguments.files, arguments.output, suffix, "-o")
    headers = _outputs(arguments.files, arguments.header, ".h", "--header")
    if same := {path.resolve() for path in outputs if path} & {path.resolve() for path in headers if path}:
        raise ValueError(f"-o and --header both name {same.pop()}")
    defines = {name: value if sign else None for name, sign, value in (d.partition("=") for d in arguments.defines)}
    reports = []
    for file, output, header in zip(arguments.files, outputs, headers, strict=True):
        report: dict[str, Any] = {"file": str(file), "arch": ",".join(archs)}
        try:
            module = cudrv.compile_file(
                file,
                arch=arch,
                options=arguments.options,
                include_dirs=arguments.folders,
                defines=defines,
                instances=arguments.instances,
            )
            for path, data in _contents(module, archs, output, header).items():
                path.parent.mkdir(parents=True, exist_ok=True)
                replace_contents(path, data)
            report.update(from_cache=module.from_cache, log=module.log, kernels=_kernels(module))
            report["templates"] = [template.declaration for template in module._program.first.templates]
        except (cudrv.CompileError, OSError) as error:
            report["error"] = str(error)
        reports.append(report)
        if message := report.get("error") or report["log"]:
            print(f"cudrv: {message}", file=sys.stderr)
        if not arguments.json and "error" not in report:
            _show(report)
    if arguments.json:
        print(json.dumps(reports, indent=2))
    return int(any("error" in report for report in reports))


def _default_arch() -> str:
    try:
        capability = thread_capability()
    except cudrv.UnavailableError:
        return _USUAL_ARCH
    return target.for_capability(*capability)


def _contents(module: cudrv.Module, archs: list[str], output: Path | None, header: Path | None) -> dict[Path, bytes]:
    """Return the files to write. All are made before any is written."""
    files = {}
    is_bundle = len(archs) > 1 or (output is not None and output.suffix == _BUNDLE)
    if is_bundle or header:
        bundled = bundle_of(module._lookup, archs)
    if output and is_bundle:
        files[output] = bundle.to_bytes(bundled)
    elif output:
        # PTX is a text file, with no NUL.
        files[output] = module.image if archs[0].startswith("sm_") else module.image.rstrip(b"\0")
    if header:
        files[header] = header_of(bundled, header.stem).encode()
    return files


def _outputs(files: list[Path], output: Path | None, suffix: str, option: str) -> list[Path] | list[None]:
    if output is None:
        return [None] * len(files)
    paths = [output / (file.stem + suffix) for file in files] if len(files) > 1 or output.is_dir() else [output]
    if len(set(paths)) < len(paths):
        raise ValueError(f"two of the files have one name, and would overwrite each other in {output}")
    if sources := [path for path in paths for file in files if path.exists() and file.exists() and path.samefile(file)]:
        raise ValueError(f"{option} would overwrite the source {sources[0]}")
    return paths


def _kernels(module: cudrv.Module) -> list[dict[str, Any]]:
    # Registers are allocated only when PTX is assembled, so only a cubin has these figures.
    used = elf.Cubin(module.image).resources() if module.image.startswith(elf.MAGIC) else {}
    return [
        {
            "name": entry.name,
            "symbol": entry.symbol,
            "signature": None if entry.parameters is None else format_signature(entry.parameters),
            "registers": used[entry.symbol].registers if used else None,
            "shared_bytes": used[entry.symbol].shared_bytes if used else None,
        }
        for entry in module._program.first.entries
    ]


def _show(report: dict[str, Any]) -> None:
    print(f"{report['file']}: {report['arch']}" + ", from the cache" * report["from_cache"])
    for kernel in report["kernels"]:
        types = "?" if kernel["signature"] is None else kernel["signature"]
        usage = ": {registers} registers, {shared_bytes} bytes of shared memory".format(**kernel)
        print(f"  {kernel['name']}({types})" + usage * (kernel["registers"] is not None))
    for template in report["templates"]:
        print(f"  {template}: more instances are made with --instance")
    if not report["kernels"] and not report["templates"]:
        print("  no kernels")
