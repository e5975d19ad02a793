/* A C program with no Python, which launches kernels through a generated header.
 *
 *     cudrv compile kernels.cu --arch sm_80,sm_90 --header kernels.h
 *     cc standalone.c -I$CUDA_HOME/include -lcuda -o standalone
 */
#include <stdio.h>
#include <stdlib.h>

#include "kernels.h"

static void check(CUresult status) {
    const char *name = "an unknown status";
    if (status == CUDA_SUCCESS) return;
    cuGetErrorName(status, &name);
    fprintf(stderr, "CUDA failed with %s\n", name);
    exit(1);
}

int main(void) {
    enum { N = 8 };
    CUdevice device;
    CUcontext context;
    check(cuInit(0));
    check(cuDeviceGet(&device, 0));
    check(cuDevicePrimaryCtxRetain(&context, device));
    check(cuCtxSetCurrent(context));

    kernels_module module;
    CUdeviceptr x;
    check(kernels_load(&module));
    check(cuMemAlloc(&x, N * sizeof(float)));

    kernels_config config = {.grid = {1}, .block = {N}};
    check(kernels_ramp(&module, config, (float *)x, 0.5f, N));
    check(kernels_clamp(&module, config, (float *)x, (kernels_Range){.low = 1, .high = 3}, N));

    float values[N];
    check(cuMemcpyDtoH(values, x, sizeof values));
    for (int i = 0; i < N; i++) printf("%g%c", values[i], i < N - 1 ? ' ' : '\n');
    check(cuMemFree(x));
    check(kernels_unload(&module));
    return 0;
}
