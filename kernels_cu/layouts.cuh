// Puts a kernel's parameter types into the debug information of a -G compilation, where
// cudrv/compiler/types/dwarf.py reads them. It is included before the user's source, so it uses reserved names alone.
//
// The compiler describes a struct that is only pointed to if some code needs its size. So the functions here, which
// never run, take the size of all that the parameters point to.

#pragma once

#pragma nv_diagnostic push
#pragma nv_diag_suppress 177, 550, 1215, 1444

// A call with 0 chooses the overload that takes an int, where that fits.
template <class _Type> __device__ void __cudrv_need(_Type*, long) {}
template <class _Type, size_t = sizeof(_Type)> __device__ void __cudrv_need(_Type* __value, int);

template <class _Type> __device__ void __cudrv_need_inner(const volatile _Type*, ...) {}
template <class _Type> __device__ void __cudrv_need_inner(_Type* const volatile*, int) { __cudrv_need((_Type*)0, 0); }
// A span or an mdspan.
template <class _Type, class _Element = typename _Type::element_type>
__device__ void __cudrv_need_inner(const volatile _Type*, long) {
  __cudrv_need((_Element*)0, 0);
}

// The symbol of an mdspan's member function spells out the whole type.
template <class _Type> __device__ void __cudrv_need_member(const volatile _Type*, ...) {}
template <class _Type, class = typename _Type::mapping_type, class = typename _Type::accessor_type>
__device__ void __cudrv_need_member(const volatile _Type* __view, int) {
  (void)((const _Type*)__view)->data_handle();
}

template <class _Type, size_t> __device__ void __cudrv_need(_Type* __value, int) {
  volatile size_t __size = sizeof(_Type);
  __cudrv_need_inner(__value, 0);
  __cudrv_need_member(__value, 0);
}

template <class... _Parameters> __device__ void __cudrv_need_all(void (*)(_Parameters...)) {
  int __each[] = {0, (__cudrv_need((_Parameters*)0, 0), 0)...};
}

template <class _Kernel> __global__ void __cudrv_layouts(_Kernel __kernel) { __cudrv_need_all(__kernel); }

// A class reports itself, with some numbers, by naming `__cudrv_report<decltype(this), ...>::__type` in a member's
// declaration. That makes a `__cudrv_reported` for every instance of a template, and for a class that has no name.
template <size_t...> struct __cudrv_numbers;
template <class _Numbers, class _Class> __device__ void __cudrv_reported(_Class* __value) {
  volatile size_t __size = sizeof(_Class);
}
template <class _Class, size_t... _Numbers> __device__ __attribute__((used)) void __cudrv_measure(_Class* __value) {
  __cudrv_reported<__cudrv_numbers<alignof(_Class), _Numbers...>>(__value);
}
template <class _Pointer, void (*)(_Pointer)> struct __cudrv_address {};
template <class _Pointer, size_t... _Numbers> struct __cudrv_report;
template <class _Class, size_t... _Numbers> struct __cudrv_report<_Class*, _Numbers...> {
  using __type = __cudrv_address<_Class*, &__cudrv_measure<_Class, _Numbers...>>;
};

// Whether nvcc's device compiler packs a field of this type in a packed class.
template <class _Type> struct __cudrv_is_plain {
  static constexpr bool __value =
      !(__is_class(_Type) || __is_union(_Type)) || (__is_aggregate(_Type) && __is_standard_layout(_Type));
};
template <class _Type> struct __cudrv_is_plain<_Type[]> : __cudrv_is_plain<_Type> {};
template <class _Type, size_t _Length> struct __cudrv_is_plain<_Type[_Length]> : __cudrv_is_plain<_Type> {};

#pragma nv_diagnostic pop
