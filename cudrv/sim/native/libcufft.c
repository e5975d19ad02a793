/* Stands in for libcufft.so.12. Functions that the simulator lacks are exported too, and refused by name when called. */
#include "forward.h"

enum { INTERNAL_ERROR = 5 };

#define EXPORT(name) \
    int name(PARAMETERS) { return forward(&(struct call){ARGUMENTS, #name, 0, INTERNAL_ERROR}, INTERNAL_ERROR); }

EXPORT(cufftCreate) EXPORT(cufftDebug) EXPORT(cufftDescriptionCreate) EXPORT(cufftDescriptionDestroy)
EXPORT(cufftDescriptionGetTraitInt64) EXPORT(cufftDescriptionSetTraitInt64) EXPORT(cufftDestroy)
EXPORT(cufftEstimate1d) EXPORT(cufftEstimate2d) EXPORT(cufftEstimate3d) EXPORT(cufftEstimateMany)
EXPORT(cufftExecC2C) EXPORT(cufftExecC2R) EXPORT(cufftExecD2Z) EXPORT(cufftExecR2C) EXPORT(cufftExecZ2D)
EXPORT(cufftExecZ2Z) EXPORT(cufftGetPlanPropertyInt64) EXPORT(cufftGetProperty) EXPORT(cufftGetSize)
EXPORT(cufftGetSize1d) EXPORT(cufftGetSize2d) EXPORT(cufftGetSize3d) EXPORT(cufftGetSizeMany)
EXPORT(cufftGetSizeMany64) EXPORT(cufftGetVersion) EXPORT(cufftMakePlan1d) EXPORT(cufftMakePlan2d)
EXPORT(cufftMakePlan3d) EXPORT(cufftMakePlanMany) EXPORT(cufftMakePlanMany64) EXPORT(cufftPlan1d) EXPORT(cufftPlan2d)
EXPORT(cufftPlan3d) EXPORT(cufftPlanMany) EXPORT(cufftResetPlanProperty) EXPORT(cufftSetAutoAllocation)
EXPORT(cufftSetPlanPropertyInt64) EXPORT(cufftSetStream) EXPORT(cufftSetWorkArea) EXPORT(cufftXtClearCallback)
EXPORT(cufftXtExec) EXPORT(cufftXtExecDescriptor) EXPORT(cufftXtExecDescriptorC2C) EXPORT(cufftXtExecDescriptorC2R)
EXPORT(cufftXtExecDescriptorD2Z) EXPORT(cufftXtExecDescriptorR2C) EXPORT(cufftXtExecDescriptorZ2D)
EXPORT(cufftXtExecDescriptorZ2Z) EXPORT(cufftXtFree) EXPORT(cufftXtGetSizeMany) EXPORT(cufftXtMakePlanGuru64)
EXPORT(cufftXtMakePlanMany) EXPORT(cufftXtMalloc) EXPORT(cufftXtMemcpy) EXPORT(cufftXtQueryPlan)
EXPORT(cufftXtSetCallback) EXPORT(cufftXtSetCallbackSharedSize) EXPORT(cufftXtSetGPUs) EXPORT(cufftXtSetJITCallback)
EXPORT(cufftXtSetWorkArea) EXPORT(cufftXtSetWorkAreaPolicy)
