// Primality and the order of 2 for 64-bit numbers, and the small divisors that the table of orders gives.
typedef unsigned long long Wide;

constexpr unsigned PRIMES = 1000000, LAST_ORDER = 4000000;

// Montgomery arithmetic modulo an odd n, with R = 2^64.
struct Modulus {
  Wide n, inverse, one;

  __device__ Modulus(Wide n) : n(n), inverse(3 * n ^ 2), one((0 - n) % n) {
    for (int step = 0; step < 4; step++) inverse *= 2 - n * inverse;
  }

  __device__ Wide subtract(Wide a, Wide b) const { return a - b + (a < b ? n : 0); }
  __device__ Wide add(Wide a, Wide b) const { return subtract(a, n - b); }
  __device__ Wide multiply(Wide a, Wide b) const { return subtract(__umul64hi(a, b), __umul64hi(a * b * inverse, n)); }

  __device__ Wide of(unsigned value) const {
    Wide result = 0;
    for (Wide term = one; value; value >>= 1, term = add(term, term)) result = add(result, value & 1 ? term : 0);
    return result;
  }

  __device__ Wide power(Wide x, Wide exponent) const {
    Wide result = one;
    for (; exponent; exponent >>= 1, x = multiply(x, x)) result = exponent & 1 ? multiply(result, x) : result;
    return result;
  }
};

// The index of the first of `count` sorted numbers that is not below `wanted`, or else of the last.
__device__ unsigned search(const unsigned* sorted, unsigned count, Wide wanted) {
  unsigned least = 0, most = count - 1;
  while (least < most) {
    unsigned middle = least + (most - least) / 2;
    if (sorted[middle] < wanted) least = middle + 1;
    else most = middle;
  }
  return least;
}

// No composite below 2^64 is a strong probable prime to all of these, which Jim Sinclair found.
__constant__ unsigned BASES[] = {2, 325, 9375, 28178, 450775, 9780504, 1795265022};

__device__ __noinline__ bool prime(Wide n, const unsigned* primes) {
  if (n <= primes[PRIMES - 1]) return primes[search(primes, PRIMES, n)] == n;
  if (n % 2 == 0 || n % 3 == 0 || n % 5 == 0 || n % 7 == 0) return false;
  Modulus modulus(n);
  int twos = __ffsll(n - 1) - 1;
  for (unsigned base : BASES) {
    Wide x = modulus.power(modulus.of(base), (n - 1) >> twos);
    // A base that n divides says nothing.
    bool passed = x == modulus.one || base % n == 0;
    for (int step = 0; step < twos && !passed; step++, x = modulus.multiply(x, x)) passed = x == n - modulus.one;
    if (!passed) return false;
  }
  return true;
}

// For an odd n.
__device__ Wide gcd(Wide x, Wide n) {
  while (x) {
    x >>= __ffsll(x) - 1;
    Wide least = min(x, n);
    x = max(x, n) - least;
    n = least;
  }
  return n;
}

// A proper divisor of an odd composite, by Pollard's rho with Brent's cycle search.
__device__ Wide split(Wide n) {
  Modulus modulus(n);
  // A batch of steps shares one gcd. It can pass all factors at once, so later attempts go step by step.
  for (Wide constant = 1, batch = 64;; constant++, batch = 1) {
    Wide x = 2, anchor = 2, product = modulus.one, divisor = 1;
    for (Wide step = 1; divisor == 1; step++) {
      x = modulus.add(modulus.multiply(x, x), constant);
      product = modulus.multiply(product, modulus.subtract(x, anchor));
      if (!(step & (batch - 1))) divisor = gcd(product, n);
      if (!(step & (step - 1))) anchor = x;
    }
    if (divisor != n) return divisor;
  }
}

template <class Function> __device__ void for_each_prime_factor(Wide n, const unsigned* primes, const Wide* squares, Function visit) {
  constexpr unsigned TRIED = 172;  // those below 2^10
  for (unsigned index = 0; n > 1;) {
    Wide factor = n;
    if (index < TRIED && squares[index] <= n) {
      factor = primes[index++];
      if (n % factor) continue;
    } else if (squares[index] <= n) {
      while (!prime(factor, primes)) factor = split(factor);
    }
    visit(factor);
    while (n % factor == 0) n /= factor;
  }
}

__device__ Wide thread_index() { return Wide(blockIdx.x) * blockDim.x + threadIdx.x; }

template <class Integer> __global__ void is_prime(bool* out, const Integer* in, Wide count, const unsigned* primes) {
  Wide at = thread_index();
  if (at < count) out[at] = in[at] > 0 && prime(in[at], primes);
}

// `first_bad` falls to the index of the first number that is not odd and positive.
template <class Integer>
__global__ void order_of_two(Wide* out, const Integer* in, Wide count, const unsigned* orders, const unsigned* primes,
                             const Wide* squares, Wide* first_bad) {
  Wide at = thread_index();
  if (at >= count) return;
  Wide q = in[at], order = q;
  if (in[at] < 1 || q % 2 == 0) {
    atomicMin(first_bad, at);
  } else if (q <= LAST_ORDER) {
    out[at] = orders[q / 2];
  } else {
    // The order divides Euler's totient.
    for_each_prime_factor(q, primes, squares, [&](Wide factor) { order -= order / factor; });
    Modulus modulus(q);
    for_each_prime_factor(order, primes, squares, [&](Wide factor) {
      while (order % factor == 0 && modulus.power(modulus.of(2), order / factor) == modulus.one) order /= factor;
    });
    out[at] = order;
  }
}

// A prime divides 2^p - 1 when its order is p. `smallest` falls to the least such one below `stop`, for each exponent.
__global__ void small_divisors(unsigned* smallest, const unsigned* exponents, unsigned count, const unsigned* divisors,
                               unsigned divisor_count, unsigned stop, const unsigned* orders) {
  Wide at = thread_index();
  if (at >= divisor_count || divisors[at] >= stop) return;
  unsigned order = orders[divisors[at] / 2], place = search(exponents, count, order);
  if (exponents[place] == order) atomicMin(smallest + place, divisors[at]);
}
