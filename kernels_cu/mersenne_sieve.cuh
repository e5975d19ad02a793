// A block's sieve over a segment of an arithmetic progression, in shared memory.
#pragma once

constexpr int BLOCK = 512, WARP = 32, SEGMENT = 1 << 18;
// Where one way of marking gives way to the next, as counts of primes.
constexpr int BY_WORD = 16, BY_WARP = 512;

// A prime divides the terms first, first + prime, and so on.
struct Multiples {
  unsigned prime, first;
};

struct Sieve {
  unsigned marks[SEGMENT / 32];
  // Turing's 64 KiB hold the marks of two blocks and not a byte more, so there each warp counts in a register.
#if __CUDA_ARCH__ != 750
  unsigned next_word;
#endif

  // Marks all terms from `length` on, those of `pattern` in every word, and `multiples(i)` for each i below `primes`.
  template <class Function> __device__ void mark(unsigned length, unsigned pattern, unsigned primes, Function multiples) {
    constexpr int WORDS = SEGMENT / 32 / BLOCK;
    unsigned own[WORDS], words = (length + 31) / 32;
    if (threadIdx.x < words) {
#pragma unroll
      for (int item = 0; item < WORDS; item++) own[item] = pattern;
      for (unsigned index = 0; index < min(primes, BY_WORD); index++) mark_words<WORDS>(own, multiples(index));
#pragma unroll
      for (int item = 0; item < WORDS; item++) {
        unsigned word = threadIdx.x + item * BLOCK;
        marks[word] = own[item] | (word == length / 32 ? ~0u << length % 32 : 0);
      }
    }
#if __CUDA_ARCH__ != 750
    if (!threadIdx.x) next_word = 0;
#endif
    __syncthreads();
    // With a whole warp on one prime, each lane keeps one bit of the word.
    for (unsigned index = BY_WORD + threadIdx.x / WARP; index < min(primes, BY_WARP); index += BLOCK / WARP) {
      Multiples of = multiples(index);
      unsigned term = of.first + threadIdx.x % WARP * of.prime, bit = 1u << term % 32;
      for (unsigned word = term / 32; word < words; word += of.prime) atomicOr(marks + word, bit);
    }
    for (unsigned index = BY_WARP + threadIdx.x; index < primes; index += BLOCK) {
      Multiples of = multiples(index);
      for (unsigned term = of.first; term < length; term += of.prime) atomicOr(marks + term / 32, 1u << term % 32);
    }
    __syncthreads();
  }

  template <int Words> static __device__ void mark_words(unsigned* own, Multiples of) {
    unsigned comb = 0;
    for (unsigned bit = 0; bit < 32; bit += of.prime) comb |= 1u << bit;
    unsigned back = 32 * BLOCK % of.prime, first = (of.first + 32 * (BLOCK * of.prime - threadIdx.x)) % of.prime;
#pragma unroll
    for (int item = 0; item < Words; item++) {
      own[item] |= __funnelshift_lc(0, comb, first);
      first = min(first - back, first - back + of.prime);
    }
  }

  // Calls `visit` for each unmarked term. A lane takes a new word whenever its own is used up, so none idles.
  template <class Function> __device__ void for_each_survivor(unsigned length, Function visit) {
    unsigned words = (length + 31) / 32, word = 0, left = 0;
#if __CUDA_ARCH__ == 750
    // Of each BLOCK words, a warp has the WARP that have its threads' numbers.
    auto own_word = [](unsigned index) { return index / WARP * BLOCK + threadIdx.x / WARP * WARP + index % WARP; };
    unsigned taken = 0, lanes_below = (1u << threadIdx.x % WARP) - 1;
#endif
    while (true) {
#if __CUDA_ARCH__ == 750
      for (unsigned idle; own_word(taken) < words && (idle = __ballot_sync(~0u, !left)); taken += __popc(idle)) {
        if (!left && (word = own_word(taken + __popc(idle & lanes_below))) < words) left = ~marks[word];
      }
#else
      while (!left && (word = atomicAdd(&next_word, 1)) < words) left = ~marks[word];
#endif
      if (!__any_sync(~0u, left)) return;
      if (left) {
        unsigned bit = 31 - __clz(left);
        left ^= 1u << bit;
        visit(32 * word + bit);
      }
    }
  }
};
