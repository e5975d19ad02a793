"""`python -m cudrv.sim` and `install()`, each in a new process. The launcher works beside a real driver too."""

import shutil
import textwrap
from pathlib import Path

import pytest

import cudrv.sim
from sim.raw import python

DESCRIBE = """
from sim.raw import call
call("cuInit", 0)
print(call("cuDeviceGetCount"), call("cuDeviceTotalMem", 0), b"simulated" in call("cuDeviceGetName", 64, 0))
"""
RACE = """
from sim.raw import Cuda, call
with Cuda() as cuda:
    data = cuda.empty(4)
    for stream in (cuda.stream(), cuda.stream()):
        call("cuMemsetD8Async", data, 0, 4, stream)
"""


def run(*pieces, **options):
    return python("-c", "\n".join(map(textwrap.dedent, pieces)), **options)


def assert_prints(result, text):
    assert (result.returncode, result.stdout, result.stderr) == (0, text, "")


def test_script_gets_its_devices_its_arguments_and_its_exit_status(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"{DESCRIBE}\nimport sys\nprint(__name__, *sys.argv[1:])\nsys.exit(7)")
    result = python(script, "--devices", "x", simulated=["--devices", "3", "--memory=1.5GiB"])
    assert (result.returncode, result.stdout) == (7, f"3 {3 << 29} True\n__main__ --devices x\n")


def test_module_runs_with_dash_m(tmp_path):
    (tmp_path / "describe.py").write_text(DESCRIBE)
    assert_prints(python("-m", "describe", simulated=["--memory", "1000"], cwd=tmp_path), "1 1000 True\n")


def test_children_inherit_the_simulator_even_through_a_shell():
    code = f"""
        import shlex, subprocess, sys
        subprocess.run(shlex.join([sys.executable, "-c", {DESCRIBE!r}]), shell=True, check=True)
    """
    assert_prints(run(code, simulated=["--devices", "2", "--memory", "1MiB"]), f"2 {1 << 20} True\n")


def test_launcher_works_from_a_folder_with_a_space_in_its_name(tmp_path):
    package = tmp_path / "two words" / "cudrv"
    shutil.copytree(Path(cudrv.sim.__file__).parent, package / "sim")
    (package / "__init__.py").touch()
    result = run(DESCRIBE, "import cudrv; print('two words' in cudrv.__file__)", cwd=package.parent)
    assert_prints(result, f"1 {4 << 30} True\nTrue\n")


def test_race_is_printed_and_fails_a_program_that_never_asks():
    result = run(RACE, "print('finished')")
    assert (result.returncode, result.stdout) == (1, "finished\n")
    assert result.stderr.startswith("cudrv.sim: race")


def test_reports_that_were_taken_do_not_fail_the_program():
    result = run(RACE, "import cudrv.sim; print(len(cudrv.sim.take_reports()))")
    assert (result.returncode, result.stdout) == (0, "1\n")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "name a script"), (["--devices", "0", "x.py"], "devices"), (["--memory", "lots", "x.py"], "'lots'")],
)
def test_bad_command_line_is_explained(arguments, words):
    result = python(simulated=arguments)
    assert result.returncode == 2
    assert words in result.stderr.splitlines()[-1]


def test_exit_is_silent_with_late_finalizers_and_busy_daemon_threads():
    code = """
        import ctypes, os, threading
        from cuda.bindings import driver
        init = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint)(int(driver.cuGetProcAddress(b"cuInit", 12000, 0)[1]))
        init(0)

        def keep_calling():
            while True:
                driver.cuDeviceGetCount()

        class Late:
            def __del__(self, call=init, write=os.write):
                write(1, b"%d" % call(0))

        threading.Thread(target=keep_calling, daemon=True).start()
        os.late = Late()
    """
    assert_prints(run(code), "4")  # CUDA_ERROR_DEINITIALIZED


def test_child_forked_after_initialisation_cannot_use_the_driver():
    code = """
        import os
        from sim.raw import status_of

        def in_child():
            if os.fork() == 0:
                print(status_of("cuInit", 0), flush=True)
                os._exit(0)
            os.wait()

        print(status_of("cuDeviceGetCount"), flush=True)
        in_child()
        status_of("cuInit", 0)
        in_child()
    """
    assert run(code).stdout.split() == ["NOT_INITIALIZED", "SUCCESS", "NOT_INITIALIZED"]


def test_last_release_of_a_primary_context_destroys_what_it_held():
    code = """
        import cudrv.sim
        from sim.raw import call, primary_context, status_of
        call("cuCtxPushCurrent", primary_context(0))
        call("cuMemAlloc", 600), call("cuStreamCreate", 0)
        call("cuDevicePrimaryCtxRelease", 0)
        print(status_of("cuMemAlloc", 1), sum(cudrv.sim.live_handles().values()))
        call("cuDevicePrimaryCtxRetain", 0)
        print(*call("cuMemGetInfo"))
    """
    assert_prints(run(code, simulated=["--memory", "1000"]), "CONTEXT_IS_DESTROYED 0\n1000 1000\n")


def test_ctrl_c_never_leaves_a_call_half_done():
    code = """
        import _thread, ctypes, signal, sys, time
        from sim.raw import call, primary_context
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.setswitchinterval(1e-5)
        call("cuCtxPushCurrent", primary_context(0))
        synchronize = ctypes.CFUNCTYPE(ctypes.c_int)(int(call("cuGetProcAddress", b"cuCtxSynchronize", 12000, 0)[0]))
        statuses = set()

        def press():
            time.sleep(0.002)
            _thread.interrupt_main()

        for _ in range(100):
            try:
                _thread.start_new_thread(press, ())
                while True:
                    statuses.add(synchronize())
            except KeyboardInterrupt:
                pass
        print(statuses)
    """
    assert_prints(run(code), "{0}\n")


def test_second_ctrl_c_stops_an_endless_kernel():
    code = """
        import _thread, signal, threading, time
        from sim.raw import Cuda, status_of
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def press_twice():
            for _ in range(2):
                time.sleep(0.2)
                _thread.interrupt_main()

        with Cuda() as cuda:
            kernel, flag = cuda.kernel("basic.cu", "wait_for_flag"), cuda.upload([0])
            try:
                threading.Thread(target=press_twice).start()
                cuda.launch(kernel, flag)
            except KeyboardInterrupt:
                print("interrupted", status_of("cuCtxSynchronize"))
    """
    assert_prints(run(code), "interrupted SUCCESS\n")


def test_install_serves_this_process_and_not_its_children():
    code = """
        import subprocess, sys, cudrv.sim
        print(cudrv.sim.installed())
        cudrv.sim.install(devices=2, memory="1MiB")
        print(cudrv.sim.installed(), flush=True)
        subprocess.run([sys.executable, "-c", "import cudrv.sim; print(cudrv.sim.installed())"])
    """
    assert_prints(run(code, DESCRIBE, simulated=None), f"False\nTrue\nFalse\n2 {1 << 20} True\n")


def test_devices_cannot_change_once_they_are_in_use():
    result = run(DESCRIBE, "import cudrv.sim; cudrv.sim.install(); print('same'); cudrv.sim.install(devices=2)")
    assert result.stdout.endswith("same\n")
    assert "already in use" in result.stderr


def test_install_works_after_a_search_for_a_driver_unless_one_was_found():
    code = """
        import cudrv.sim
        from cuda.bindings import driver
        try:
            driver.cuInit(0)
            print("found")
        except RuntimeError:
            print("none")
        cudrv.sim.install(memory=1000)
    """
    result = run(code, DESCRIBE, simulated=None)
    if result.stdout.startswith("found"):
        assert "libcuda.so.1 is already loaded" in result.stderr
    else:
        assert_prints(result, "none\n1 1000 True\n")


def test_install_refuses_once_the_real_cufft_is_loaded():
    result = run("import cudrv.sim, sim.cufft; sim.cufft.library(); cudrv.sim.install()", simulated=None)
    assert "is already loaded" in result.stderr


def test_nvrtc_compiles_with_its_own_cache_on():
    program = """
    from cuda.bindings import nvrtc
    _, program = nvrtc.nvrtcCreateProgram(b"__global__ void k() {}", b"k.cu", 0, [], [])
    print(int(nvrtc.nvrtcCompileProgram(program, 0, [])[0]))
    """
    assert_prints(run(program), "0\n")
