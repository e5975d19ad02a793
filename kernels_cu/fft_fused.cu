// The store callbacks of `fuse=True`. Their constants are template arguments, since a plan serves one length anyway.

// A floating-point number cannot be one, so the scale comes as its bits.
template <class Pair, long long ScaleBits>
__device__ void store_scaled(Pair* data, unsigned long long offset, Pair value, void*, void*) {
  decltype(value.x) scale = __longlong_as_double(ScaleBits);
  data[offset] = {value.x * scale, value.y * scale};
}

template <class Pair, unsigned long long Bins>
__device__ void store_product(Pair* data, unsigned long long offset, Pair value, const Pair* table, void*) {
  Pair factor = __ldg(table + offset % Bins);
  data[offset] = {value.x * factor.x - value.y * factor.y, value.x * factor.y + value.y * factor.x};
}
