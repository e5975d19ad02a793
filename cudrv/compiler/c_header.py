"""Writing a bundle as a C header, with a typed launch function for each kernel. It needs only libcuda."""

import re
import string
import warnings

from cudrv.compiler import target
from cudrv.compiler.binaries.binary import Binary, Entry
from cudrv.compiler.binaries.bundle import Bundle
from cudrv.compiler.types import symbols
from cudrv.compiler.types.c_declarations import Declarations, Names, comment, identifier, is_usable
from cudrv.compiler.types.ctype import CType, Kind, format_signature
from cudrv.errors import CompileError

_BYTES_IN_A_LINE = 24
_OWN_NAMES = ("module", "config", "load", "unload", "launch")

_HEADER = string.Template("""\
$title
#ifndef CUDRV_GENERATED_${p}_H
#define CUDRV_GENERATED_${p}_H

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The kernels as loaded into one context. */
typedef struct {
    CUmodule handle;
    CUfunction functions[$count];
    const char *arch; /* of the image that the driver has taken */
} ${p}_module;

/* Start from zeros. A 0 on the second or third axis counts as 1, and an empty grid launches nothing. */
typedef struct {
    unsigned grid[3], block[3];
    unsigned shared; /* bytes of dynamic shared memory */
    CUstream stream;
} ${p}_config;

$structs
/* Load the kernels into the current context. */
static inline CUresult ${p}_load(${p}_module *module) {
$arrays
    static const struct { const char *arch; const unsigned char *data; const char *symbols[$count]; } images[] = {
$images
    };
    CUresult status = CUDA_ERROR_NO_BINARY_FOR_GPU;
    memset(module, 0, sizeof *module);
    for (size_t image = 0; image < sizeof images / sizeof *images; image++) {
        status = cuModuleLoadData(&module->handle, images[image].data);
        /* Any other failure would be the same for every image. */
        if (status == CUDA_ERROR_NO_BINARY_FOR_GPU || status == CUDA_ERROR_INVALID_IMAGE) continue;
        if (status == CUDA_ERROR_INVALID_PTX || status == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) continue;
        if (status != CUDA_SUCCESS) break;
        module->arch = images[image].arch;
        for (size_t kernel = 0; kernel < $count && status == CUDA_SUCCESS; kernel++)
            status = cuModuleGetFunction(&module->functions[kernel], module->handle, images[image].symbols[kernel]);
        if (status != CUDA_SUCCESS) cuModuleUnload(module->handle);
        break;
    }
    return status;
}

static inline CUresult ${p}_unload(${p}_module *module) { return cuModuleUnload(module->handle); }

static inline CUresult ${p}_launch(CUfunction function, const ${p}_config *config, void **arguments) {
    const unsigned *grid = config->grid, *block = config->block;
    if (!grid[0]) return CUDA_SUCCESS;
    if (config->shared) {
        const CUfunction_attribute attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        int most = 0;
        CUresult status = cuFuncGetAttribute(&most, attribute, function);
        if (status == CUDA_SUCCESS && config->shared > (unsigned)most)
            status = cuFuncSetAttribute(function, attribute, (int)config->shared);
        if (status != CUDA_SUCCESS) return status;
    }
    return cuLaunchKernel(function, grid[0], grid[1] + !grid[1], grid[2] + !grid[2], block[0], block[1] + !block[1],
                          block[2] + !block[2], config->shared, config->stream, arguments, NULL);
}

$functions
#endif
""")

_FUNCTION = string.Template("""\
$title
static inline CUresult $name(${parameters}) {
    void *_arguments[] = {$addresses};
    return ${p}_launch(_module->functions[$index], &_config, _arguments);
}
""")


def header_of(bundle: Bundle, name: str) -> str:
    """Return the text of a header whose names start with the letters and digits of `name`."""
    prefix = identifier(name)
    names = Names(prefix if prefix[:1].isalpha() else f"kernels_{prefix}".rstrip("_"))
    for own in _OWN_NAMES:
        names.new(own)
    binaries = {arch: bundle.binaries[arch] for arch in target.best_first(bundle.binaries)}
    first = next(iter(binaries.values()))
    kernels = [entry for entry in {entry.symbol: entry for entry in first.entries}.values() if _can_declare(entry)]
    if not kernels:
        raise CompileError(f"{bundle.name} has no kernel for a header. Name its templates' instances with --instance.")
    # Kernels are named before types, so that adding a struct never renames one.
    functions, declarations = (
        names.several([entry.name.replace("-", " minus ") for entry in kernels]),
        Declarations(names),
    )
    texts = [
        _function(entry, function, index, declarations, names.prefix)
        for index, (entry, function) in enumerate(zip(kernels, functions, strict=True))
    ]
    images = [
        f'        {{"{arch}", {arch}, {{{", ".join(_literal(_symbol_in(binary, first, each)) for each in kernels)}}}}},'
        for arch, binary in binaries.items()
    ]
    return _HEADER.substitute(
        title=comment(f"The kernels of {bundle.name}, written by `cudrv compile --header`. Link with -lcuda."),
        p=names.prefix,
        count=len(kernels),
        structs=declarations.text(),
        arrays="\n".join(_array(arch, binary.image) for arch, binary in binaries.items()),
        images="\n".join(images),
        functions="\n".join(texts),
    )


def _can_declare(entry: Entry) -> bool:
    if entry.parameters is not None and all(each.kind is not Kind.REFERENCE and each.size for each in entry.parameters):
        return True
    warnings.warn(f"the header leaves out {entry.name}: it takes a reference, or its types are unknown", stacklevel=2)
    return False


def _function(entry: Entry, name: str, index: int, declarations: Declarations, prefix: str) -> str:
    parameters: tuple[CType, ...] = entry.parameters or ()
    given = entry.names if len(entry.names) == len(parameters) else ("",) * len(parameters)
    # No usable name starts with an underscore, and one with the prefix could hide a type.
    own = [each if is_usable(each) and not each.startswith(f"{prefix}_") else f"_{at}" for at, each in enumerate(given)]
    declared = map(declarations.declare, parameters, own)
    # C passes an array, such as a std::array's items, as its address.
    addresses = [f"{'&' * (ctype.kind is not Kind.ARRAY)}{each}" for ctype, each in zip(parameters, own, strict=True)]
    return _FUNCTION.substitute(
        title=comment(f"{entry.name}({format_signature(parameters)})"),
        name=name,
        p=prefix,
        index=index,
        parameters=", ".join([f"const {prefix}_module *_module", f"{prefix}_config _config", *declared]),
        addresses=", ".join(addresses) or "NULL",
    )


def _symbol_in(binary: Binary, first: Binary, entry: Entry) -> str:
    """Return a kernel's symbol in another binary. Private ones change with each compilation."""
    stable = symbols.stable(entry.symbol)
    ours, theirs = (
        list(dict.fromkeys(each.symbol for each in one.entries if symbols.stable(each.symbol) == stable))
        for one in (first, binary)
    )
    return theirs[ours.index(entry.symbol)]


def _literal(text: str) -> str:
    return '"{}"'.format(re.sub(rb"\W", lambda found: b"\\%03o" % found[0][0], text.encode()).decode())


def _array(name: str, data: bytes) -> str:
    starts = range(0, len(data), _BYTES_IN_A_LINE)
    lines = "".join(f"        {','.join(map(str, data[start : start + _BYTES_IN_A_LINE]))},\n" for start in starts)
    return f"    static const unsigned char {name}[] __attribute__((aligned(16))) = {{\n{lines}    }};"
