// NVRTC has assert built in, and has settled it before a source can define NDEBUG.
#ifdef NDEBUG
#undef assert
#define assert(...) ((void)0)
#endif
