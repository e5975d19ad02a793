"""Fit a sine under `jax.jit`, with a model whose middle layer is fused_layer.cu."""

from pathlib import Path

import jax
import jax.numpy as jnp

import cudrv
from cudrv.adapters.jax import function

module = cudrv.compile_file(Path(__file__).with_name("fused_layer.cu"))
forward, backward = function(module.kernel("forward")), function(module.kernel("backward"))


@jax.custom_vjp
def fused_layer(x: jax.Array, bias: jax.Array) -> jax.Array:
    (y,) = forward(x, bias, jax.ShapeDtypeStruct(x.shape, x.dtype), len(bias), x.size, threads=x.size)
    return y


def gradients(saved: tuple[jax.Array, jax.Array], upstream: jax.Array) -> tuple[jax.Array, ...]:
    x, bias = saved
    x_gradient = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return backward(x, bias, upstream, x_gradient, jnp.zeros_like(bias), len(bias), x.size, threads=x.size)


fused_layer.defvjp(lambda x, bias: (fused_layer(x, bias), (x, bias)), gradients)


def loss(weights: list[jax.Array], x: jax.Array) -> jax.Array:
    first, bias, last = weights
    return jnp.mean((fused_layer(x @ first, bias) @ last - jnp.sin(3 * x)) ** 2)


@jax.jit
def step(weights: list[jax.Array], x: jax.Array) -> list[jax.Array]:
    return [weight - 0.01 * gradient for weight, gradient in zip(weights, jax.grad(loss)(weights, x), strict=True)]


if __name__ == "__main__":
    x = jnp.linspace(-1, 1, 256)[:, None]
    weights = [jax.random.normal(jax.random.key(seed), shape) for seed, shape in enumerate(((1, 32), (32,), (32, 1)))]
    for _ in range(2000):
        weights = step(weights, x)
    print(f"mean squared error: {loss(weights, x):.4f}")
