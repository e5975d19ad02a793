"""Following the advice of each error about a missing or unfit library, to see that it works."""

import shlex
from typing import NamedTuple

from installs.environments import Environment, expect
from installs.matrix import PROGRAM, TORCH_2_6, TORCH_2_9, pins

# These look at the real cuFFT and make machine code, so they run with no simulator.
_CALLBACKS = ("-c", "from cudrv.fft.cufft import plans; plans._check_callbacks()")
_BLACKWELL = ("-c", "import cudrv; cudrv.compile('__global__ void k() {}', arch='sm_120')")
_NESTED = "__global__ void inner() {} __global__ void outer() { inner<<<1, 1>>>(); }"
_DEVICE_RUNTIME = ("-c", f"import cudrv; cudrv.compile({_NESTED!r}, arch='sm_90', options=['-rdc=true'])")
_RANDOM = "#include <curand_kernel.h>\n__global__ void k(curandState* state) { curand(state); }"
_CURAND = ("-c", f"import cudrv; cudrv.compile({_RANDOM!r}, arch='sm_90')")
# A toolkit of the machine's own would fill the gaps that these cases are about.
WHEELS_ALONE = """
from cudrv.bindings import installations, toolkit
installations.library_folders = toolkit._known_to_loader = list
"""


def simulated(*pose):
    return "-m", "cudrv.sim", *pose, PROGRAM


class Case(NamedTuple):
    extra: str
    others: list
    arguments: tuple
    error: str


CASES = {
    "no extra": Case("", [], simulated(), "NVRTC was not found"),
    "no extra, old driver": Case("", [], simulated("--driver", "525"), "NVRTC was not found"),
    "cu13 on a V100": Case("cu13", [], simulated("--gpu", "v100"), "does not compile for compute capability 7"),
    "cu13 on an old driver": Case("cu13", [], simulated("--driver", "535"), "The driver supports CUDA 12"),
    "only PyTorch's wheels": Case("", TORCH_2_9, simulated("--driver", "570"), "nvidia-cuda-cccl"),
    "NVRTC 12.1": Case("", pins("12.1.105", "12.1.105", "11.0.2.54"), simulated("--driver", "535"), "older than 12.4"),
    "old nvJitLink": Case("cu12", ["nvidia-nvjitlink-cu12==12.4.127"], simulated("--driver", "550"), "cannot link"),
    "cuRAND, cu12": Case("cu12", [], _CURAND, "curand_kernel.h is missing"),
    "cuRAND, cu13": Case("cu13", [], _CURAND, "curand_kernel.h is missing"),
    "callbacks": Case("cu12", TORCH_2_6, _CALLBACKS, "no LTO callbacks"),
    "Blackwell": Case("cu12", TORCH_2_6, _BLACKWELL, "needs a newer NVRTC"),
    "device runtime": Case("cu12", TORCH_2_9, _DEVICE_RUNTIME, "libcudadevrt"),
}


def check(wheel, top):
    top.mkdir()
    for number, (name, case) in enumerate(CASES.items()):
        environment = Environment(top / str(number))
        environment.install(f"cudrv[{case.extra}] @ {wheel.as_uri()}", *case.others)
        (environment.folder / "sitecustomize.py").write_text(WHEELS_ALONE)
        variables = {"PYTHONPATH": str(environment.folder)}
        error = environment.attempt(*case.arguments, **variables).stderr
        expect(f"(?s){case.error}.*: pip install ", error)
        command = error[error.rindex("pip install ") :].splitlines()[0]
        environment.pip(*shlex.split(command)[1:])
        environment.run(*case.arguments, **variables)
        print(f"advice, {name}: it runs after {command}")
