#include <cuda/std/array>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda/atomic>
#include "pause.cuh"

struct Step { float dt; int n; };
struct Body { float mass; double x; };
struct Quad { float a, b, c, d; };
struct State { float4* pos; float dt; float3 gravity; };
enum class Mode : unsigned char { off, on };
enum Sign { negative = -1, positive = 1 };
struct Base { short id; };
class Secret : public Base {
  int hidden;
  __device__ Secret(int);

 public:
  Mode mode;
  Sign sign;
  char label[4];
  float grid[2][2];
  cuda::std::array<short, 2> pair;
};
struct Bits { unsigned low : 3; int middle : 5; int : 2; bool flag : 1; unsigned long long wide : 40; };
union Either { int i; float f; };
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
struct Tagged { int tag; union { double real; struct { int first, second; }; }; };
#else
struct Tagged { int tag; union { double real; int first; }; };
#endif
struct Halves { __half h; __nv_bfloat16 b; __half2 pair; };
struct Hiding : Base { short id; };
struct Virtual { int value; __device__ virtual int twice() { return 2 * value; } };
namespace lib {
template <class T> struct Box { T low, high; };
}

#define ECHO(name, Type) \
  __global__ void name(Type given, void* out) { memcpy(out, &given, sizeof(given)); }
ECHO(step, Step)
ECHO(state, State)
ECHO(secret, Secret)
ECHO(bits, Bits)
ECHO(either, Either)
ECHO(tagged, Tagged)
ECHO(halves, Halves)
ECHO(hiding, Hiding)
ECHO(ints, int2)
ECHO(dims, dim3)

__global__ void bodies(const Body* given, double* out) { *out = given[1].mass + given[1].x; }
__global__ void quads(const Quad* given, float* out) { *out = given[1].c; }
__global__ void steps(const Step* given, float* out) { *out = given[1].dt * given[1].n; }
__global__ void vectors(const float4* given, float* out) { *out = given[1].z; }
__global__ void polymorphic(const Virtual* given, int* out) { *out = 1; }
__global__ void count(cuda::atomic<float>* total) { *(float*)total += 1; }

struct Copy { const volatile float* source; float* target; int n; };
struct Job { Copy copies[2]; };
struct Node { const Node* next; const float* value; };
struct Scene { const Body* bodies; void* anything; };

__device__ void run(const Copy& copy) {
  if (threadIdx.x < copy.n) copy.target[threadIdx.x] = copy.source[threadIdx.x];
}
__global__ void by_struct(Copy copy, int ms) { pause(ms), run(copy); }
__global__ void by_array(Job job, int ms) { pause(ms), run(job.copies[1]); }
__global__ void by_list(const Copy* copies, int ms) { pause(ms), run(copies[1]); }
__global__ void by_tables(const volatile float* const* sources, float** targets, int n, int ms) {
  pause(ms), run({sources[1], targets[0], n});
}
__global__ void writable_list(Copy* copies) { copies->n = 0; }
__global__ void sum_nodes(const Node* node, float* out) {
  for (; node; node = node->next) *out += *node->value;
}
__global__ void scene(Scene given, double* out) { *out = given.bodies[1].x; }
