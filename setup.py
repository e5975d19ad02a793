"""The compiled parts of cudrv, and the place of `kernels_cu/` in the wheel."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

hot = [
    Extension(f"cudrv._hot.{source.stem}", [str(source)], extra_compile_args=["-O2", "-g0"])
    for source in sorted(Path("cudrv/_hot").glob("*.pyx"))
]

setup(
    packages=[*find_packages(include=["cudrv", "cudrv.*"]), "cudrv.kernels_cu"],
    package_dir={"cudrv.kernels_cu": "kernels_cu"},
    package_data={"": ["*.pyi", "py.typed"], "cudrv.kernels_cu": ["*.cu", "*.cuh"]},
    ext_modules=cythonize(hot, build_dir="build/cython", language_level=3),
)
