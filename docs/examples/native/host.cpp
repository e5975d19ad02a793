// A C++ program that embeds Python, owns its CUDA context and stream, and calls cudrv from a thread of its own.
//
//     c++ host.cpp $(python3-config --includes) $(python3-config --ldflags --embed) -Xlinker -export-dynamic
//         -I$(python -c "import cudrv; print(cudrv.get_include())") -I$CUDA_HOME/include -lcuda -pthread -o host
//     ./host $(which python)
#include <Python.h>

#include <cuda.h>
#include <cudrv.h>

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

static const cudrv_api *api;

static void cuda(CUresult status) {
    if (status == CUDA_SUCCESS) return;
    std::fprintf(stderr, "CUDA failed with status %d\n", status);
    std::_Exit(1);
}

static void check(int status) {
    if (status == CUDRV_OK) return;
    std::fprintf(stderr, "%s\n", api->last_error());
    std::_Exit(1);
}

// Naming the executable makes Python use that one's virtual environment.
static void start_python(const char *executable) {
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    config.install_signal_handlers = 0;
    PyStatus status = PyConfig_SetBytesString(&config, &config.program_name, executable);
    if (!PyStatus_Exception(status)) status = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    if (PyStatus_Exception(status)) Py_ExitStatusException(status);
    if (!(api = cudrv_import())) {
        PyErr_Print();
        std::exit(1);
    }
}

static void work(CUcontext context, CUstream stream) {
    cudrv_handle module, kernel, access;
    int64_t n = 8;
    void *memory;
    cuda(cuCtxSetCurrent(context));
    check(api->compile("template <class T> __global__ void add_index(T* x) { x[threadIdx.x] += threadIdx.x; }",
                       "add_index.cu", nullptr, 0, &module));
    check(api->kernel(module, "add_index", nullptr, &kernel));
    check(api->allocate(n * sizeof(int), stream, &memory));
    cudrv_tensor x = cudrv_make_tensor(memory, 0, CUDRV_INT, 32, 1, &n);

    // The host's own work on the array goes between these two calls.
    cudrv_uses written = {nullptr, 0, &x, 1};
    check(api->begin_access(stream, &written, &access));
    cuda(cuMemsetD32Async((CUdeviceptr)memory, 100, n, stream));
    check(api->release(access));

    // This runs on the default stream, and still follows that work.
    cudrv_options options = {};
    options.grid[0] = 1, options.block[0] = n;
    cudrv_argument arguments[] = {cudrv_array(&x)};
    check(api->launch(kernel, &options, arguments, 1, nullptr));

    std::vector<int> values(n);
    cudrv_uses read = {&x, 1, nullptr, 0};
    check(api->begin_access(stream, &read, &access));
    cuda(cuMemcpyDtoHAsync(values.data(), (CUdeviceptr)memory, n * sizeof(int), stream));
    check(api->release(access));
    check(api->synchronize(stream));
    for (int64_t i = 0; i < n; i++) std::printf("%d%c", values[i], i < n - 1 ? ' ' : '\n');
    check(api->deallocate(memory, stream));
}

static size_t free_bytes() {
    size_t free, total;
    cuda(cuMemGetInfo(&free, &total));
    return free;
}

int main(int argc, char **argv) {
    if (argc != 2) return std::fprintf(stderr, "usage: %s PYTHON\n", argv[0]), 2;
    start_python(argv[1]);
    // The table takes the GIL for each call, so no thread may sit on it.
    PyThreadState *python = PyEval_SaveThread();

    CUcontext context;
    CUstream stream;
    cuda(cuInit(0));
#if CUDA_VERSION >= 13000
    cuda(cuCtxCreate(&context, nullptr, 0, 0));
#else
    cuda(cuCtxCreate(&context, 0, 0));
#endif
    cuda(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    check(api->keep_stream(stream));
    std::thread(work, context, stream).join();

    // What is freed stays in cudrv's cache, until the context is closed.
    void *scratch;
    check(api->allocate(1 << 30, stream, &scratch));
    check(api->deallocate(scratch, stream));
    check(api->drop_stream(stream));
    size_t before = free_bytes();
    check(api->close_context(context));
    std::printf("closing gave back %.0f GiB\n", (double(free_bytes()) - double(before)) / (1 << 30));

    cuda(cuStreamDestroy(stream));
    cuda(cuCtxDestroy(context));
    PyEval_RestoreThread(python);
    if (Py_FinalizeEx()) return 1;
    std::printf("a call after that gives %s\n", api->synchronize(nullptr) == CUDRV_SHUT_DOWN ? "CUDRV_SHUT_DOWN" : "?");
    return 0;
}
