#pragma once
// Not in stddef.h, since sources for NVRTC may define their own.
#include "sizes.h"

using std::max_align_t;
