"""The compiled parts of cudrv, and the place of `kernels_cu/` in the wheel."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    # Plain built-in functions are called faster than Cython's own kind, and need far less C in each module.
    "binding": False,
    # This gives them signatures for help() and inspect.
    "embedsignature": True,
    "embedsignature.format": "clinic",
}

# Their own code is a measurable part of a call. The rest mostly call Python or the driver, and build faster at -O1.
HOT = {"_launch", "_family", "_arguments", "_array_arguments", "_reach"}
HOT |= {"_array", "_free_lists", "_arena", "_lease", "_staging"}
HOT |= {"_pointers", "_table", "_tensors"}


def extension(source: Path) -> Extension:
    level = [] if "-O" in os.environ.get("CFLAGS", "") else ["-O2" if source.stem in HOT else "-O1"]
    name = ".".join(source.with_suffix("").parts)
    headers = sorted(source.parent.rglob("*.h")) if source.parent.name == "native" else []
    return Extension(
        name,
        [str(source)],
        include_dirs=[str(header.parent) for header in headers],
        depends=[str(header) for header in headers],
        extra_compile_args=[*level, "-g0", "-fno-plt", "-Wno-all"],
    )


def stand_in(name: str, soname: str) -> Extension:
    """A plain shared library that takes the place of one of NVIDIA's. It is loaded by ctypes, never imported."""
    return Extension(
        f"cudrv.sim._{name}",
        [f"cudrv/sim/native/{name}.c"],
        depends=["cudrv/sim/native/forward.h", "cudrv/sim/native/symbols.h"],
        libraries=["dl", "pthread"],
        extra_compile_args=["-O1", "-g0"],
        # They define the same names, and must keep their own when preloaded together.
        extra_link_args=[f"-Wl,-soname,{soname}", "-Wl,-Bsymbolic"],
    )


compiled = [extension(source) for source in sorted(Path("cudrv").rglob("*.pyx"))]
simulator = [
    stand_in("libcuda", "libcuda.so.1"),
    stand_in("libcufft", "libcufft.so.12"),
    stand_in("libnvml", "libnvidia-ml.so.1"),
    Extension(
        "cudrv.sim.ptx._rounding",
        ["cudrv/sim/native/rounding.c"],
        libraries=["m"],
        extra_compile_args=["-O2", "-g0", "-frounding-math", "-ffp-contract=off"],
    ),
]

setup(
    packages=[*find_packages(include=["cudrv", "cudrv.*"]), "cudrv.kernels_cu"],
    package_dir={"cudrv.kernels_cu": "kernels_cu"},
    package_data={
        "": ["*.pyi", "py.typed"],
        "cudrv.native": ["include/cudrv.h"],
        "cudrv.kernels_cu": ["*.cu", "*.cuh", "std/*", "std/*/*", "include/cudrv/*"],
    },
    ext_modules=[
        *cythonize(compiled, build_dir="build/cython", nthreads=os.cpu_count(), compiler_directives=DIRECTIVES),
        *simulator,
    ],
    options={"build_ext": {"parallel": True}},
)
