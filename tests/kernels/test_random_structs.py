"""Random structs, against what the compiler itself says of them."""

import math
import random

import numpy as np
import pytest

import cudrv
from support import examples

INTEGERS = {"signed char": "i1", "unsigned char": "u1", "short": "i2", "int": "i4", "unsigned": "u4", "long long": "i8"}
STRUCTS = 12


class Drawn:
    """Declarations. A type is drawn as its C++ name, and a function that gives a value and that value's numbers."""

    def __init__(self, seed):
        self.random, self.code, self.fields = random.Random(seed), [], {}

    def integer(self, name, bits=0):
        info = np.iinfo(INTEGERS[name])
        bits = min(bits or info.bits, 53)
        low = -(2 ** (bits - 1)) if info.min else 0
        return self.number(lambda: self.random.choice([low, low + 2**bits - 1, self.random.randrange(2**bits) + low]))

    def number(self, draw):
        return lambda path: (value := draw(), [(path, value)])

    def sequence(self, element, steps):
        def draw(path):
            values, numbers = zip(*(element(path + step) for step in steps), strict=True)
            return self.random.choice([tuple, list])(values), [each for listed in numbers for each in listed]

        return draw

    def type(self, depth, is_packed):
        real = self.number(lambda: self.random.randrange(-999, 999) / 4)
        name = self.random.choice(list(INTEGERS))
        choices = [(name, self.integer(name))] * 3 + [("float", real), ("double", real)]
        choices += [("bool", self.number(lambda: self.random.random() < 0.5))]
        choices += [("Colour", self.number(lambda: self.random.randrange(3)))]
        if is_packed:
            # NVRTC reads a packed struct's inner structs as if they were aligned.
            return self.random.choice(choices)
        choices += [("float3", self.sequence(real, [".x", ".y", ".z"])), ("double2", self.sequence(real, [".x", ".y"]))]
        return self.struct(depth + 1) if depth < 2 and self.random.random() < 0.2 else self.random.choice(choices)

    def struct(self, depth, may_be_union=True):
        chance = self.random.random
        is_union = may_be_union and depth and chance() < 0.25
        pack = self.random.choice([1, 2, 16, 16, 16, 16])
        has_base = pack == 16 and not is_union and depth < 2 and chance() < 0.3
        base = self.struct(depth + 1, False)[0] if has_base else None
        fields, lines = dict(self.fields[base]) if base else {}, []
        for _ in range(self.random.randint(1, 6)):
            field, (name, draw), suffix = f"f{self.random.getrandbits(40)}", self.type(depth, pack < 16), ""
            if name in INTEGERS and chance() < 0.4:
                # What cudrv refuses in packed structs, here and below, is in compiler/test_packing.py.
                bits = self.random.randint(1, np.iinfo(INTEGERS[name]).bits - (pack < 16))
                draw, suffix = self.integer(name, bits), f" : {bits}"
            elif chance() < 0.2:
                shape = [self.random.randint(1, 3) for _ in range(self.random.randint(1, 2))]
                for length in reversed(shape):
                    draw = self.sequence(draw, [f"[{index}]" for index in range(length)])
                suffix = "".join(f"[{length}]" for length in shape)
            lines.append(f"{name} {field}{suffix};")
            fields[field] = draw, ":" in suffix
        name = f"S{len(self.code)}"
        head = f"{'union' if is_union else 'struct'} {'alignas(32)' * (pack == 16 and chance() < 0.1)} {name}"
        code = f"{head}{f' : {base}' * bool(base)} {{ {' '.join(lines)} }};"
        if pack < 16 and any(is_bits for _, is_bits in fields.values()):
            code = code.replace(" ", " __attribute__((packed)) ", 1)
        elif pack < 16:
            code = f"#pragma pack({pack})\n{code}\n#pragma pack()"
        self.code.append(code)
        self.fields[name] = fields

        def value(path):
            given = self.random.sample(list(fields), 1) if is_union else list(fields)
            values, numbers = zip(*(fields[field][0](f"{path}.{field}") for field in given), strict=True)
            by_name = dict(self.random.sample(list(zip(given, values, strict=True)), len(given)))
            return by_name if is_union or chance() < 0.5 else values, [each for listed in numbers for each in listed]

        return name, value


@pytest.mark.parametrize("seed", range(examples(24)))
def test_fields_arrive_and_dtypes_agree_with_the_compiler(seed):
    drawn, kernels, cases = Drawn(seed), [], []
    for name, draw in (drawn.struct(0) for _ in range(STRUCTS)):
        value, numbers = draw("s")
        plain = [field for field, (_, is_bits) in drawn.fields[name].items() if not is_bits]
        facts = [path for path, _ in numbers] + ["sizeof(s)"]
        facts += [text for field in plain for text in (f"(char*)&s.{field} - (char*)&s", f"sizeof(s.{field})")]
        body = "".join(f"out[{index}] = (double)({fact});\n" for index, fact in enumerate(facts))
        kernels.append(f"__global__ void k{name}({name} s, double* out) {{\n{body}}}")
        cases.append((name, value, numbers, plain, len(facts)))
    module = cudrv.compile("\n".join(["enum class Colour : short { r, g, b };", *drawn.code, *kernels]))
    for name, value, numbers, plain, count in cases:
        dtype, out = module.dtype(name), cudrv.full(count, math.nan, "f8")
        module.kernel(f"k{name}")(value, out, grid=1, block=1)
        layout = [number for field in plain for number in (dtype.fields[field][1], dtype[field].itemsize)]
        assert out.to_host().tolist() == [*(number for _, number in numbers), dtype.itemsize, *layout], name
