// Whether q divides 2^p - 1, by Montgomery squarings in one to three 32-bit limbs.
#pragma once

typedef unsigned long long Wide;

// A number below 2^96.
struct Candidate {
  Wide low;
  unsigned high;

  __device__ Candidate plus(Wide more) const { return {low + more, high + (low + more < more)}; }
  __device__ Candidate plus(Wide a, Wide b) const { return Candidate{low, high + unsigned(__umul64hi(a, b))}.plus(a * b); }
};

// These share the carry flag, so nothing that sets it may come between two links of a chain.
namespace chain {

__device__ __forceinline__ void add(unsigned& x, unsigned y, bool carry_in) {
  if (carry_in) asm volatile("addc.cc.u32 %0, %0, %1;" : "+r"(x) : "r"(y));
  else asm volatile("add.cc.u32 %0, %0, %1;" : "+r"(x) : "r"(y));
}

__device__ __forceinline__ void subtract(unsigned& x, unsigned y, bool borrow_in) {
  if (borrow_in) asm volatile("subc.cc.u32 %0, %0, %1;" : "+r"(x) : "r"(y));
  else asm volatile("sub.cc.u32 %0, %0, %1;" : "+r"(x) : "r"(y));
}

// The two halves become one instruction.
__device__ __forceinline__ void add_product(unsigned* x, unsigned a, unsigned b, bool carry_in) {
  if (carry_in) asm volatile("madc.lo.cc.u32 %0, %1, %2, %0;" : "+r"(x[0]) : "r"(a), "r"(b));
  else asm volatile("mad.lo.cc.u32 %0, %1, %2, %0;" : "+r"(x[0]) : "r"(a), "r"(b));
  asm volatile("madc.hi.cc.u32 %0, %1, %2, %0;" : "+r"(x[1]) : "r"(a), "r"(b));
}

}  // namespace chain

// Arithmetic modulo an odd q below 2^Bits, with R = 2^(32 LIMBS). With four spare bits, results may stay unreduced.
template <int Bits> struct Modulus {
  static constexpr int LIMBS = Bits / 32 + 1;
  static constexpr bool LOOSE = Bits + 4 <= 32 * LIMBS;
  static_assert(LIMBS <= 3, "square() has the cross terms of three limbs");

  // A double-length number is the sum of two. A product goes to the one whose register pairs start where it does.
  typedef unsigned Halves[2][2 * LIMBS];

  unsigned q[LIMBS], minus_inverse;

  __device__ Modulus(Candidate candidate) {
    unsigned limbs[] = {unsigned(candidate.low), unsigned(candidate.low >> 32), candidate.high};
#pragma unroll
    for (int i = 0; i < LIMBS; i++) q[i] = limbs[i];
    // This is right in 5 bits, and each of Newton's steps doubles that.
    minus_inverse = 0 - (3 * q[0] ^ 2);
#pragma unroll
    for (int step = 0; step < 3; step++) minus_inverse *= 2 + q[0] * minus_inverse;
  }

  // x = t / R, which exceeds that of the integers by less than q.
  __device__ void reduce(unsigned* x, Halves t) const {
#pragma unroll
    for (int i = 0; i < LIMBS; i++) {
      unsigned *here = t[i % 2], *other = t[1 - i % 2];
      unsigned multiple = (here[i] + other[i]) * minus_inverse;
      if (i) chain::add(here[i], other[i], false);
      if (LIMBS > 1) add_row(other, i, 1, multiple, i > 0);
      add_row(here, i, 0, multiple, false);
    }
#pragma unroll
    for (int i = 0; i < LIMBS; i++) chain::add(x[i] = t[0][LIMBS + i], t[1][LIMBS + i], i > 0);
  }

  // Adds `multiple` times every other limb of q, from `first` on, and carries to the top.
  __device__ void add_row(unsigned* t, int at, int first, unsigned multiple, bool carry_in) const {
#pragma unroll
    for (int limb = first; limb < LIMBS; limb += 2) chain::add_product(t + at + limb, q[limb], multiple, carry_in || limb > first);
#pragma unroll
    for (int i = at + LIMBS + (LIMBS + first) % 2; i < 2 * LIMBS; i++) chain::add(t[i], 0, true);
  }

  static __device__ void set_product(unsigned* t, unsigned a, unsigned b) {
    asm("{.reg .u64 p; mul.wide.u32 p, %2, %3; mov.b64 {%0, %1}, p;}" : "=r"(t[0]), "=r"(t[1]) : "r"(a), "r"(b));
  }

  // x's top bit is clear, so the cross terms can be doubled by shifting one factor.
  __device__ void square(unsigned* x) const {
    Halves t = {};
#pragma unroll
    for (int i = 0; i < LIMBS; i++) {
      if (i < 2) set_product(t[0] + 2 * i, x[i], x[i]);
      if (i) set_product(t[1] + 2 * i - 1, x[i - 1], x[i] << 1);
    }
    if constexpr (LIMBS == 3) {
      chain::add_product(t[0] + 2, x[0], __funnelshift_l(x[1], x[2], 1), false);
      chain::add_product(t[0] + 4, x[2], x[2], true);
    }
    reduce(x, t);
    if (!LOOSE) fold(x);
  }

  __device__ void shift(unsigned* x, unsigned bits) const {
#pragma unroll
    for (int i = LIMBS - 1; i >= 0; i--) x[i] = __funnelshift_l(i ? x[i - 1] : 0, x[i], bits);
    if (!LOOSE) fold(x);
  }

  // From 0..2q-1. Since q is below R / 2, the difference's top bit is its sign.
  __device__ void fold(unsigned* x) const {
    unsigned less[LIMBS];
#pragma unroll
    for (int i = 0; i < LIMBS; i++) chain::subtract(less[i] = x[i], q[i], i > 0);
#pragma unroll
    for (int i = 0; i < LIMBS; i++) x[i] = int(less[LIMBS - 1]) < 0 ? x[i] : less[i];
  }
};

// A word that holds 2^f R becomes 2^2f R when it is squared, so f follows the bits of its goal. The goal is negative,
// which needs no division to start: 2^f R = 2^(1 - p), and that is 2 when q divides 2^p - 1.
template <int Bits> struct Ladder {
  static constexpr int LIMBS = Modulus<Bits>::LIMBS;
  int steps, start;
  unsigned goal;

  __device__ constexpr Ladder(unsigned p) : steps(0), start(0), goal(1 - p - 32 * LIMBS) {
    long long f = 1ll - p - 32 * LIMBS;
    for (; f < -64 * LIMBS; f >>= 1) steps++;
    start = f + 64 * LIMBS;
  }

  template <bool Known> __device__ bool divides(Candidate candidate) const {
    Modulus<Bits> modulus(candidate);
    unsigned x[LIMBS];
    typename Modulus<Bits>::Halves t = {};
#pragma unroll
    for (int i = 0; i < LIMBS; i++) t[0][i] = start / 32 == i ? 1u << start % 32 : 0;
    modulus.reduce(x, t);
#pragma unroll(Known ? 32 : 1)
    for (int step = steps - 1; step >= 0; step--) {
      modulus.square(x);
      if (!Known || goal >> step & 1) modulus.shift(x, goal >> step & 1);
    }
    if (Modulus<Bits>::LOOSE) modulus.fold(x);
    unsigned difference = x[0] ^ 2;
#pragma unroll
    for (int i = 1; i < LIMBS; i++) difference |= x[i];
    return !difference;
  }
};
