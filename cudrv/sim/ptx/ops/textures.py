"""Reading textures."""

import itertools
import math

import numpy as np

from cudrv.sim.footprint import Array
from cudrv.sim.ptx import spaces
from cudrv.sim.ptx.code import Step
from cudrv.sim.ptx.operands import Site, decodes, parts
from cudrv.sim.ptx.syntax import split_operands
from cudrv.sim.ptx.threads import Group
from cudrv.sim.ptx.types import U64
from cudrv.sim.status import Status
from cudrv.sim.textures import BORDER, MIRROR, WRAP, Texture

# The hardware's weights have eight bits after the point.
_WEIGHT_STEPS = 256


@decodes("tex")
def _texture(site: Site) -> Step:
    rank = int(site.need("1d", "2d", "3d")[0])
    site.need("v4")
    result, coordinate = site.take_type("f32", "s32", "u32"), site.take_type("f32", "s32")
    handle, listed = split_operands(site.operands[1][1:-1])
    read_handle, readers = site.reader(handle, U64), [site.reader(name, coordinate) for name in parts(listed)[:rank]]
    writers = [site.writer(name, result) for name in parts(site.operands[0])]

    def step(group: Group) -> None:
        handles = np.broadcast_to(read_handle(group), len(group.lanes))
        coordinates = [np.broadcast_to(read(group), len(handles)) for read in readers]
        values = np.zeros((4, len(handles)), result.dtype)
        for each in np.unique(handles).tolist():
            texture, chosen = group.batch.launch.handles.get(each), handles == each
            if not isinstance(texture, Texture):
                lane = group.lanes[int(chosen.argmax())]
                raise group.batch.fault(Status.ILLEGAL_ADDRESS, lane, f"reads {each:#x}, which is no live texture")
            fits = texture.is_for_fetch != coordinate.is_float and texture.gives_integers != result.is_float
            if not fits or rank not in (len(texture.texels.shape), 1 if texture.texels.shape[1:] == (1,) else 0):
                group.batch.launch.report(
                    f"`{site.instruction.opcode}` reads a texture of another kind, and gets garbage"
                )
                continue
            sampled = _sample(group, texture, coordinates)
            values[: len(sampled), chosen] = sampled[:, chosen].astype(result.dtype)
        for write, value in zip(writers, values, strict=True):
            write(group, value)

    return step


def _sample(group: Group, texture: Texture, coordinates: list[Array]) -> Array:
    """Return a row for each channel."""
    if texture.is_for_fetch:
        return _texels_at(group, texture, [coordinates[0].astype(np.int64)])
    scales = texture.texels.shape if texture.is_normalized else (1, 1, 1)
    places = [np.nan_to_num(each.astype(float)) * scale for each, scale in zip(coordinates, scales, strict=False)]
    places = [np.clip(place, -(2**31), 2**31) for place in places]
    if not texture.interpolates:
        return _texels_at(group, texture, [np.floor(place).astype(np.int64) for place in places])
    steps = [np.rint((place - 0.5) * _WEIGHT_STEPS).astype(np.int64) for place in places]
    total = np.zeros((texture.texels.channels, len(steps[0])))
    for corner in itertools.product((0, 1), repeat=len(steps)):
        pairs = list(zip(steps, corner, strict=True))
        weight = math.prod(abs(1 - side - step % _WEIGHT_STEPS / _WEIGHT_STEPS) for step, side in pairs)
        texels = _texels_at(group, texture, [step // _WEIGHT_STEPS + side for step, side in pairs])
        total += np.where(weight == 0, 0, texels) * weight
    return total


def _texels_at(group: Group, texture: Texture, indices: list[Array]) -> Array:
    texels = texture.texels
    addresses, inside = np.full(len(indices[0]), texels.address, np.int64), np.ones(len(indices[0]), bool)
    for index, extent, stride, mode in zip(indices, texels.shape, texels.strides, texture.address_modes, strict=False):
        if mode == BORDER or texture.is_for_fetch:
            inside &= (index >= 0) & (index < extent)
        elif texture.is_normalized and mode in (WRAP, MIRROR):
            twice = index % (2 * extent)
            index = index % extent if mode == WRAP else np.minimum(twice, 2 * extent - 1 - twice)
        addresses += np.clip(index, 0, extent - 1) * stride
    channels = spaces.load(group, "global", addresses, texels.dtype.itemsize, texels.channels)
    values = np.where(inside, np.array([channel.view(texels.dtype) for channel in channels]), 0)
    if texture.gives_integers or texels.dtype.kind == "f":
        return values
    scaled: Array = np.maximum(values / np.iinfo(texels.dtype).max, -1)
    return scaled
