#pragma once
// NVRTC has size_t, ptrdiff_t and NULL built in.
#ifndef offsetof
#define offsetof(__type, __member) ((size_t)__INTADDR__(&((__type*)0)->__member))
#endif
