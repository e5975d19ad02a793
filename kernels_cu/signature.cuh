// Spells a kernel's parameter types as one flat list of integers, which the compiler reports in the lowered name of
// `__cudrv_tag<...>`. It is included before the user's source, so it uses reserved names alone.
//
// Each type starts with its kind. A pointer or a reference goes on with its target's constness, and then its target. Any
// other has its size, its alignment, the length of its name, and that name's characters. Only structs and enums have a name.
// cudrv/compiler/types/signature.py reads the list.

#pragma once

// Constants are enums, because a static member would become a variable of the binary.

// A deprecated parameter type is worth one warning, at the user's own line.
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1215, 1444

template <int... _Values> struct __cudrv_list {};
template <class _List> __device__ char __cudrv_tag;

template <class... _Lists> struct __cudrv_join { typedef __cudrv_list<> __type; };
template <int... _Values> struct __cudrv_join<__cudrv_list<_Values...>> { typedef __cudrv_list<_Values...> __type; };
template <int... _First, int... _Second, class... _Rest>
struct __cudrv_join<__cudrv_list<_First...>, __cudrv_list<_Second...>, _Rest...>
    : __cudrv_join<__cudrv_list<_First..., _Second...>, _Rest...> {};
// Five at a time, so that hundreds of parameters stay under the compiler's recursion limit.
template <int... _First, int... _Second, int... _Third, int... _Fourth, int... _Fifth, class... _Rest>
struct __cudrv_join<__cudrv_list<_First...>, __cudrv_list<_Second...>, __cudrv_list<_Third...>, __cudrv_list<_Fourth...>,
                    __cudrv_list<_Fifth...>, _Rest...>
    : __cudrv_join<__cudrv_list<_First..., _Second..., _Third..., _Fourth..., _Fifth...>, _Rest...> {};

// The compiler's own spelling of a type is the tail of this function's name: "... [with _Type = NAME]".
template <class _Type> __device__ constexpr const char* __cudrv_pretty() { return __PRETTY_FUNCTION__; }

__device__ constexpr int __cudrv_name_start(const char* __text) {
  int __at = 0;
  while (__text[__at] != '=') ++__at;
  return __at + 2;
}

// Names are cut short, because each character costs a level of template recursion.
__device__ constexpr int __cudrv_name_length(const char* __name) {
  int __length = 0;
  while (__length < 60 && __name[__length + 1]) ++__length;
  return __length;
}

template <class _Type> struct __cudrv_name {
  enum : int { __start = __cudrv_name_start(__cudrv_pretty<_Type>()) };
  enum : int { __length = __cudrv_name_length(__cudrv_pretty<_Type>() + __start) };
};

template <class _Type, int _Left = __cudrv_name<_Type>::__length, int... _Chars>
struct __cudrv_spell
    : __cudrv_spell<_Type, _Left - 1, (unsigned char)__cudrv_pretty<_Type>()[__cudrv_name<_Type>::__start + _Left - 1],
                    _Chars...> {};
template <class _Type, int... _Chars> struct __cudrv_spell<_Type, 0, _Chars...> {
  typedef __cudrv_list<sizeof...(_Chars), _Chars...> __type;
};

enum {
  __cudrv_void, __cudrv_bool, __cudrv_char, __cudrv_signed, __cudrv_unsigned, __cudrv_size, __cudrv_real, __cudrv_pointer,
  __cudrv_reference, __cudrv_struct, __cudrv_opaque
};

template <class _Type> struct __cudrv_kind { enum : int { __value = __cudrv_struct }; };
#define __CUDRV_KIND(_Type, _Kind) \
  template <> struct __cudrv_kind<_Type> { enum : int { __value = _Kind }; };
#define __CUDRV_INTEGER(_Type) __CUDRV_KIND(signed _Type, __cudrv_signed) __CUDRV_KIND(unsigned _Type, __cudrv_unsigned)
__CUDRV_KIND(bool, __cudrv_bool)
__CUDRV_KIND(char, __cudrv_char)
__CUDRV_KIND(wchar_t, __cudrv_signed)
__CUDRV_KIND(char16_t, __cudrv_unsigned)
__CUDRV_KIND(char32_t, __cudrv_unsigned)
__CUDRV_KIND(float, __cudrv_real)
__CUDRV_KIND(double, __cudrv_real)
__CUDRV_INTEGER(char)
__CUDRV_INTEGER(short)
__CUDRV_INTEGER(int)
__CUDRV_KIND(long, __cudrv_signed)
__CUDRV_KIND(unsigned long, __cudrv_size)
__CUDRV_INTEGER(long long)
#ifdef __CUDACC_RTC_INT128__
__CUDRV_INTEGER(__int128)
#endif
#undef __CUDRV_INTEGER
#undef __CUDRV_KIND

template <class _Type, int _Kind> struct __cudrv_named {
  typedef typename __cudrv_join<__cudrv_list<_Kind, sizeof(_Type), alignof(_Type)>,
                                typename __cudrv_spell<_Type>::__type>::__type __type;
};

template <class _Type, bool _Enum = __is_enum(_Type), int _Kind = __cudrv_kind<_Type>::__value>
struct __cudrv_complete { typedef __cudrv_list<_Kind, sizeof(_Type), alignof(_Type), 0> __type; };
template <class _Type> struct __cudrv_complete<_Type, false, __cudrv_struct> : __cudrv_named<_Type, __cudrv_struct> {};
template <class _Type> struct __cudrv_complete<_Type, true, __cudrv_struct>
    : __cudrv_named<_Type, __cudrv_kind<__underlying_type(_Type)>::__value> {};

// Types with no size (declared structs, functions) fall to the primary template.
template <class _Type, class = bool> struct __cudrv_sized {
  typedef typename __cudrv_join<__cudrv_list<__cudrv_opaque, 0, 1>, typename __cudrv_spell<_Type>::__type>::__type __type;
};
template <class _Type> struct __cudrv_sized<_Type, decltype(sizeof(_Type) > 0)> : __cudrv_complete<_Type> {};

template <class _Type> struct __cudrv_value : __cudrv_sized<_Type> {};
template <> struct __cudrv_value<void> { typedef __cudrv_list<__cudrv_void, 0, 1, 0> __type; };

template <class _Type> struct __cudrv_element { typedef _Type __type; };
template <class _Type, size_t _Count> struct __cudrv_element<_Type[_Count]> : __cudrv_element<_Type> {};

template <int _Kind, class _Type, int _Const = 0> struct __cudrv_refers
    : __cudrv_join<__cudrv_list<_Kind, _Const>, typename __cudrv_value<_Type>::__type> {};
template <int _Kind, class _Type> struct __cudrv_refers<_Kind, const _Type> : __cudrv_refers<_Kind, _Type, 1> {};
template <int _Kind, class _Type> struct __cudrv_refers<_Kind, volatile _Type> : __cudrv_refers<_Kind, _Type> {};
template <int _Kind, class _Type> struct __cudrv_refers<_Kind, const volatile _Type> : __cudrv_refers<_Kind, _Type, 1> {};

template <class _Type>
struct __cudrv_value<_Type*> : __cudrv_refers<__cudrv_pointer, typename __cudrv_element<_Type>::__type> {};
template <class _Type> struct __cudrv_value<_Type* __restrict__> : __cudrv_value<_Type*> {};
template <class _Type> struct __cudrv_value<_Type&> : __cudrv_refers<__cudrv_reference, _Type> {};
template <class _Type> struct __cudrv_value<_Type&&> : __cudrv_refers<__cudrv_reference, _Type> {};

template <class _Kernel> struct __cudrv_describe;
template <class... _Parameters> struct __cudrv_describe<void (*)(_Parameters...)>
    : __cudrv_join<typename __cudrv_value<_Parameters>::__type...> {};
#ifdef __cpp_noexcept_function_type
template <class... _Parameters>
struct __cudrv_describe<void (*)(_Parameters...) noexcept> : __cudrv_describe<void (*)(_Parameters...)> {};
#endif

// For the deduction of template arguments, in cudrv/compiler/types/queries.py. A value that depends on _Late makes a
// call that does not fit choose another overload, which gives a char*, where it would otherwise be an error.
template <class _Late, class _Type> struct __cudrv_late { typedef _Type __type; };
template <class _Late, class _Type> __device__ typename __cudrv_late<_Late, _Type>::__type __cudrv_value_of();
template <> struct __cudrv_describe<char*> { typedef __cudrv_list<> __type; };

// Kernels by which any other type is asked for, in cudrv/kernels/type_lookup.py. A pointer to an array is described as one
// to its element, so a box keeps the array whole.
template <class _Type> __global__ void __cudrv_pointer_to(_Type*) {}
template <class _Type> struct __cudrv_box { _Type __boxed; };

#pragma nv_diagnostic pop
