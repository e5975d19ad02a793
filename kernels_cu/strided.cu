// Copies and fills of strided arrays, in words of 1 to 16 bytes.
#include "walk.cuh"

template <class Word> struct Move {
  typedef Word Value;
  __device__ Word operator()(const char* source, const char*) const { return *(const Word*)source; }
};

template <class Word> struct Fill {
  typedef Word Value;
  Word word;
  __device__ Word operator()(const char*, const char*) const { return word; }
};
