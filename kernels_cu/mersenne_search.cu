// Trial factoring of 2^p - 1 by candidates q = 2kp + 1 below 2^BITS. With EXPONENT, `search_classes` serves that p alone.
#include "mersenne_divides.cuh"
#include "mersenne_sieve.cuh"

constexpr unsigned CLASSES = 4 * 3 * 5 * 7 * 11, PRIMES_IN_CLASSES = 5, SWEEP_PRIMES = 2048;
// Only the chips for data centres hold 2048 threads. The more blocks there are, the more test while one sieves.
constexpr int RESIDENT_BLOCKS = __CUDA_ARCH__ >= 800 && __CUDA_ARCH__ <= 1000 && __CUDA_ARCH__ % 100 == 0 ? 4 : 2;

// `count` values of k, of which the first gives the candidate `low` + 2^64 `high`.
struct Job {
  Wide low, count;
  unsigned high, p;

  __device__ Candidate candidate(Wide offset) const { return Candidate{low, high}.plus(2ull * p, offset); }
};

// hits[0] counts all, also those that find no room. Pairs of a job and an offset in k follow.
__device__ void report(Wide* hits, unsigned room, unsigned job, Wide offset) {
  Wide place = atomicAdd(hits, 1);
  if (place >= room) return;
  hits[2 * place + 1] = job;
  hits[2 * place + 2] = offset;
}

// How many of the first `most` primes may sieve from `first` on. Past its square, none can be a candidate itself.
__device__ unsigned usable(const Wide* squares, unsigned most, Candidate first) {
  if (!most || first.high || squares[most - 1] <= first.low) return most;
  unsigned least = 0;
  while (least < most) {
    unsigned middle = (least + most) / 2;
    if (squares[middle] <= first.low) least = middle + 1;
    else most = middle;
  }
  return least;
}

// The progression from `start` in steps of p `factor`, modulo a prime whose square fits in `Int`.
template <class Int> struct Residues {
  Int prime, minus_inverse_step, first_multiple;

  __device__ Residues(const unsigned* primes, Candidate start, unsigned p, unsigned factor) {
    // p divides no candidate, so the next prime stands in. That is no candidate either, being below 2p.
    prime = primes[primes[0] == p];
    Int base = p % prime * (factor % prime) % prime, radix = (~0u % prime + 1) % prime;
    minus_inverse_step = prime - 1;
    for (unsigned exponent = prime - 2; exponent; exponent >>= 1, base = base * base % prime) {
      if (exponent & 1) minus_inverse_step = minus_inverse_step * base % prime;
    }
    Int rest = (start.high % prime * radix + start.low / (1ull << 32) % prime) % prime * radix + unsigned(start.low) % prime;
    first_multiple = rest % prime * minus_inverse_step % prime;
  }
};

// Consecutive values of k, for any number of exponents: each job has `segments` blocks.
__global__ void __launch_bounds__(BLOCK) sweep(const Job* jobs, unsigned segments, const unsigned* primes,
                                               const Wide* squares, Wide* hits, unsigned room) {
  __shared__ Sieve sieve;
  __shared__ ushort2 multiples[SWEEP_PRIMES];
  unsigned number = blockIdx.x / segments;
  Job job = jobs[number];
  Wide start = Wide(blockIdx.x % segments) * SEGMENT;
  if (start >= job.count) return;
  unsigned length = min(job.count - start, Wide(SEGMENT)), pattern = 0;
  Candidate first = job.candidate(start);
  // A factor is 1 or 7 modulo 8.
  for (unsigned k = 0; k < 4; k++) pattern |= (first.low + 2 * k * job.p + 1) % 8 < 4 ? 0 : 0x11111111u << k;
  unsigned count = usable(squares + 1, min(length / 16, SWEEP_PRIMES), first);
  for (unsigned index = threadIdx.x; index < count; index += BLOCK) {
    Residues<unsigned> residues(primes + 1 + index, first, job.p, 2);
    multiples[index] = make_ushort2(residues.prime, residues.first_multiple);
  }
  __syncthreads();
  sieve.mark(length, pattern, count, [&](unsigned index) { return Multiples{multiples[index].x, multiples[index].y}; });
  Ladder<BITS> ladder(job.p);
  sieve.for_each_survivor(length, [&](unsigned term) {
    if (ladder.divides<false>(first.plus(2ull * job.p * term))) report(hits, room, number, start + term);
  });
}

// Offset k = CLASSES row + c has a multiple of `prime` when row = `at_zero` + c `per_class`, modulo the prime.
struct alignas(16) Line {
  unsigned prime, reciprocal, at_zero, per_class;  // the reciprocal is 2^35 / prime
};

// `at_zero` stays above any row, and the sum below 2^35, for up to 2^18 primes and 2^28 rows.
__global__ void find_lines(Line* lines, const Job job, const unsigned* primes, unsigned count) {
  unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  Residues<Wide> residues(primes + PRIMES_IN_CLASSES + index, job.candidate(0), job.p, 2 * CLASSES);
  unsigned prime = residues.prime, above_rows = ((1 << 28) / prime + 1) * prime;
  lines[index] = {prime, unsigned((1ull << 35) / prime), unsigned(residues.first_multiple) + above_rows,
                  unsigned(2ull * job.p % prime * residues.minus_inverse_step % prime)};
}

// One exponent, with a block for each segment of each class of offsets that can hold a factor.
__global__ void __launch_bounds__(BLOCK, RESIDENT_BLOCKS)
    search_classes(const Job job, const unsigned short* classes, const Line* __restrict__ lines, unsigned count,
                   const Wide* squares, Wide* hits, unsigned room) {
  __shared__ Sieve sieve;
  unsigned c = classes[blockIdx.x], row = blockIdx.y * SEGMENT;
  Wide start = Wide(row) * CLASSES + c;
  if (start >= job.count) return;
  unsigned length = min((job.count - start + CLASSES - 1) / CLASSES, Wide(SEGMENT));
  Candidate first = job.candidate(start);
  sieve.mark(length, 0, usable(squares + PRIMES_IN_CLASSES, count, first), [&](unsigned index) {
    Line line = lines[index];
    Wide sum = Wide(c) * line.per_class + (line.at_zero - row);
    unsigned term = unsigned(sum) - __umulhi(unsigned(sum >> 3), line.reciprocal) * line.prime;
    return Multiples{line.prime, min(term, term - line.prime)};
  });
#ifdef EXPONENT
  constexpr bool KNOWN = true;
  constexpr Ladder<BITS> ladder(EXPONENT);
#else
  constexpr bool KNOWN = false;
  Ladder<BITS> ladder(job.p);
#endif
  Wide step = 2ull * CLASSES * job.p;
  sieve.for_each_survivor(length, [&](unsigned term) {
    if (ladder.divides<KNOWN>(first.plus(step * term))) report(hits, room, 0, start + Wide(term) * CLASSES);
  });
}
