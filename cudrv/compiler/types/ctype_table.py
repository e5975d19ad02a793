"""C++ types and the NumPy dtypes that mean the same."""

COMPLEX_DTYPES = {"float32": "complex64", "float64": "complex128"}
"""The complex dtype that is a pair of each real one."""

INTEGER_TYPES = {
    f"{prefix}int{bits}": f"{sign} {name}"
    for prefix, sign in (("", "signed"), ("u", "unsigned"))
    for bits, name in ((8, "char"), (16, "short"), (32, "int"), (64, "long long"))
}
"""The built-in type of each integer dtype, for instances of cudrv's own kernels."""

WORD_TYPES = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "uint2", 16: "uint4"}
"""A type that moves this many bytes in one aligned access."""

CPP_TYPES = {
    "bool": "bool",
    "int8": "__cudrv_int8",
    "uint8": "unsigned char",
    "bytes8": "char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned int",
    "int64": "__cudrv_int64",
    "uint64": "__cudrv_uint64",
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float32": "float",
    "float64": "double",
    "complex64": "__cudrv_complex_float",
    "complex128": "__cudrv_complex_double",
}
"""What a template parameter becomes for each dtype. `type_spellings` declares the reserved names."""

PYTHON_NUMBERS = {
    "Python bool": "bool",
    "Python int": "int",
    "large Python int": "long long",
    "Python float": "double",
    "Python complex": "__cudrv_complex_double",
}
"""The type of each kind of Python number if none is deduced from another argument, narrowest first."""

UNTYPED = "untyped"
"""For an argument from which no type can be deduced, such as None or a record."""
