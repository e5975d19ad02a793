// What a source gets from nvcc without an include.
#include "float.h"
#include "limits.h"
#include "math.h"
#include "stddef.h"
#include "stdint.h"
