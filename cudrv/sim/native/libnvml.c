/* Stands in for libnvidia-ml.so.1, as far as naming the GPUs' compute capability. */
#include "forward.h"

enum { UNINITIALIZED = 1, UNKNOWN = 999 };

#define EXPORT(name) \
    int name(PARAMETERS) { return forward(&(struct call){ARGUMENTS, #name, 0, UNKNOWN}, UNINITIALIZED); }

EXPORT(nvmlInit_v2) EXPORT(nvmlShutdown) EXPORT(nvmlDeviceGetCount_v2) EXPORT(nvmlDeviceGetHandleByIndex_v2)
EXPORT(nvmlDeviceGetCudaComputeCapability)
