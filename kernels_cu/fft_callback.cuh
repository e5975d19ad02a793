// Follows a callback's source, and gives cuFFT a function of a known name that calls CUDRV_CALLBACK. A callback of the
// wrong form then fails here, with the cause, and not inside cuFFT's linker.
namespace cudrv_callback {
typedef CUDRV_VALUE Value;

template <class Function> struct Form {
  static constexpr bool loads = false, stores = false;
  typedef void Pointee;
};
template <class Data, class Offset, class Info, class Shared> struct Form<Value (*)(Data*, Offset, Info*, Shared*)> {
  static constexpr bool loads = sizeof(Offset) == 8, stores = false;
  typedef Info Pointee;
};
template <class Data, class Offset, class Info, class Shared>
struct Form<void (*)(Data*, Offset, Value, Info*, Shared*)> {
  static constexpr bool loads = false, stores = sizeof(Offset) == 8;
  typedef Info Pointee;
};

// What the callback's data is checked against.
typedef Form<decltype(&CUDRV_CALLBACK)>::Pointee CallerInfo;

// Becomes whichever pointer the callback declares.
struct Pointer {
  void* address;
  template <class Target> __device__ operator Target*() const { return (Target*)address; }
};
}  // namespace cudrv_callback

#define CUDRV_QUOTED(...) #__VA_ARGS__
#define CUDRV_TEXT(...) CUDRV_QUOTED(__VA_ARGS__)

#if CUDRV_STORES
static_assert(cudrv_callback::Form<decltype(&CUDRV_CALLBACK)>::stores,
              "the store callback of this plan must be: __device__ void " CUDRV_TEXT(CUDRV_CALLBACK)
              "(void* data, unsigned long long offset, " CUDRV_TEXT(CUDRV_VALUE) " value, void* info, void* shared)");

__device__ void cudrv_store(void* data, unsigned long long offset, CUDRV_VALUE value, void* info, void* shared) {
  using cudrv_callback::Pointer;
  (CUDRV_CALLBACK)(Pointer{data}, offset, value, Pointer{info}, Pointer{shared});
}
#else
static_assert(cudrv_callback::Form<decltype(&CUDRV_CALLBACK)>::loads,
              "the load callback of this plan must be: __device__ " CUDRV_TEXT(CUDRV_VALUE) " "
              CUDRV_TEXT(CUDRV_CALLBACK) "(void* data, unsigned long long offset, void* info, void* shared)");

__device__ CUDRV_VALUE cudrv_load(void* data, unsigned long long offset, void* info, void* shared) {
  using cudrv_callback::Pointer;
  return (CUDRV_CALLBACK)(Pointer{data}, offset, Pointer{info}, Pointer{shared});
}
#endif
