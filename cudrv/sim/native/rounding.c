/* The IEEE arithmetic that NumPy lacks: fused multiply-add, and a choice of rounding direction. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <fenv.h>
#include <math.h>

enum { ADD, SUB, MUL, DIV, SQRT, FMA };
static const int directions[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};

/* The NaNs that a GPU produces. */
static const union { uint32_t bits; float value; } nan_float = {0x7fffffff};
static const union { uint64_t bits; double value; } nan_double = {0xfff8000000000000};

/* An operand of one element stands for every thread. */
#define LOOP(T, expression) \
    for (Py_ssize_t i = 0; i < out->len / (Py_ssize_t)sizeof(T); i++) { \
        T a = ((T *)in[0].buf)[i * step[0]], b = ((T *)in[1].buf)[i * step[1]], c = ((T *)in[2].buf)[i * step[2]]; \
        T result = (expression); \
        ((T *)out->buf)[i] = result == result ? result : nan_##T.value; \
        (void)b, (void)c; \
    } \
    break;

#define DEFINE(T, square_root, fused) \
    static __attribute__((noinline)) void compute_##T(int operation, Py_buffer *out, Py_buffer *in) { \
        const Py_ssize_t step[] = {in[0].len == out->len, in[1].len == out->len, in[2].len == out->len}; \
        switch (operation) { \
            case ADD: LOOP(T, a + b) \
            case SUB: LOOP(T, a - b) \
            case MUL: LOOP(T, a * b) \
            case DIV: LOOP(T, a / b) \
            case SQRT: LOOP(T, square_root(a)) \
            case FMA: LOOP(T, fused(a, b, c)) \
        } \
    }
DEFINE(float, sqrtf, fmaf)
DEFINE(double, sqrt, fma)

static PyObject *compute(PyObject *module, PyObject *args) {
    int operation, direction, size;
    Py_buffer out, in[3];
    if (!PyArg_ParseTuple(args, "iiiw*y*y*y*", &operation, &direction, &size, &out, in, in + 1, in + 2)) return NULL;
    int valid = (size == 4 || size == 8) && direction >= 0 && direction < 4 && operation >= ADD && operation <= FMA;
    for (int i = 0; i < 3; i++) valid = valid && (in[i].len == size || in[i].len == out.len);
    if (valid) {
        int before = fegetround();
        fesetround(directions[direction]);
        (size == 4 ? compute_float : compute_double)(operation, &out, in);
        fesetround(before);
    }
    PyBuffer_Release(&out);
    for (int i = 0; i < 3; i++) PyBuffer_Release(in + i);
    if (!valid) return PyErr_Format(PyExc_ValueError, "unknown operation, or operands of unequal sizes");
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"compute", compute, METH_VARARGS, NULL}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_rounding", NULL, 0, methods};

PyMODINIT_FUNC PyInit__rounding(void) { return PyModuleDef_Init(&definition); }
