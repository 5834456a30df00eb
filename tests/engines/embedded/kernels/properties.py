"""What every build of the kernels must do. Run it with a library's path and a number of cases.

It is a program because a sanitizer must be loaded before Python, and reports by ending the process.
"""

import ctypes
import sys

import llama_cpp  # noqa: F401 (it loads ggml)
import numpy as np

from copilot_proxy.engines.embedded.kernels.operations import BLOCK, Q8_0, Operation
from copilot_proxy.engines.embedded.kernels.self_check import (
    TOLERANCE,
    attention_error,
    matmul_error,
)

random = np.random.default_rng(0)


def sizes(**ranges):
    return {name: int(random.choice(values)) for name, values in ranges.items()}


def weights_of(values):
    weights = np.empty(values.shape[:2], Q8_0)
    weights["scale"], weights["values"] = 1, values
    return weights


def multiply(library, values, activations, threads=1):
    with Operation(library) as operation:
        return operation.matmul(weights_of(values), activations.astype("f")).run(threads)


def attend(library, q, k, v, mask, threads=1):
    with Operation(library) as operation:
        operation.attention(q.astype("f"), k.astype("e"), v.astype("e"), mask.astype("e"), 0.25)
        assert operation.is_covered
        return operation.run(threads)


def matrices_of_any_size_match_the_reference(library):
    case = sizes(rows=range(32, 140), blocks=range(1, 9), tokens=range(1, 20), threads=(1, 2, 3, 7))
    assert matmul_error(library, random, **case) <= TOLERANCE, case


def attention_of_any_size_matches_the_reference(library):
    case = sizes(
        streams=(1, 2, 3),
        tokens=(1, 2, 3, 5, 8, 19, 47),
        keys=(64, 128, 256),
        kv_heads=(1, 2, 3),
        group=(1, 3, 7),
        size=(16, 48, 64, 80, 128, 256),
        window=(1, 30, 64, 999),
        threads=(1, 2, 3, 7),
    )
    assert attention_error(library, random, **case) <= TOLERANCE, case


def the_largest_products_do_not_saturate(library):
    values = random.choice([-128, 127], (32, 1, 1)).repeat(BLOCK, 2)
    activations = random.choice([-1, 1], (9, 1)) * random.uniform(0.9, 1, (9, BLOCK))
    expected = activations @ values[:, 0].T
    np.testing.assert_allclose(multiply(library, values, activations), expected, rtol=0.01)


def activations_keep_nearly_eight_bits(library):
    activations = random.standard_t(4, (40, BLOCK)) * 10.0 ** random.integers(-20, 20)
    rounded = multiply(library, np.eye(BLOCK)[:, None], activations)
    steps = np.abs(activations).max(1, keepdims=True) / 127
    assert np.std((rounded - activations) / steps) < 1.35 / 12**0.5


def zeros_give_zeros_and_a_nan_stays_with_its_token(library):
    activations = random.standard_normal((3, 2 * BLOCK))
    activations[0], activations[1, random.integers(2 * BLOCK)] = 0, np.nan
    zeros, spoiled, sound = multiply(library, np.ones((32, 2, BLOCK)), activations)
    assert not zeros.any()
    assert np.isnan(spoiled).all()
    assert np.isfinite(sound).all()


def a_token_gets_the_same_bits_in_any_batch(library):
    """This is why checking a draft cannot change greedy text."""
    values, activations = random.integers(-127, 128, (45, 3, BLOCK)), random.normal(size=(11, 96))
    q, (k, v) = random.normal(size=(1, 11, 6, 64)), random.normal(size=(2, 1, 128, 2, 64))
    mask = np.where(np.arange(128) <= np.arange(58, 69)[None, :, None], 0, -np.inf)
    one = slice(token := random.integers(11), token + 1)
    together = multiply(library, values, activations, 2), attend(library, q, k, v, mask, 3)
    assert (multiply(library, values, activations[one]) == together[0][one]).all()
    assert (attend(library, q[:, one], k, v, mask[:, one]) == together[1][:, one]).all()


def a_query_that_sees_no_key_gives_zeros(library):
    q, (k, v) = random.normal(size=(1, 3, 1, 16)), random.normal(size=(2, 1, 64, 1, 16))
    mask = np.zeros((1, 3, 64))
    mask[0, ::2] = -np.inf
    assert attend(library, q, k, v, mask)[0].any(axis=(1, 2)).tolist() == [False, True, False]


def other_shapes_are_left_to_ggml(library):
    with Operation(library) as few_rows, Operation(library) as odd_head:
        few_rows.matmul(weights_of(np.ones((3, 1, BLOCK))), np.ones((2, BLOCK), "f"))
        k = np.ones((1, 64, 1, 24), "e")
        odd_head.attention(np.ones((1, 1, 1, 24), "f"), k, k, np.zeros((1, 1, 64), "e"), 1)
        for operation, expected in (few_rows, BLOCK), (odd_head, 1):
            assert not operation.is_covered
            np.testing.assert_allclose(operation.run(1), expected, rtol=0.01)


if __name__ == "__main__":
    kernels = ctypes.CDLL(sys.argv[1])
    kernels.kernels_enable(True)
    for _ in range(int(sys.argv[2])):
        matrices_of_any_size_match_the_reference(kernels)
        attention_of_any_size_matches_the_reference(kernels)
        the_largest_products_do_not_saturate(kernels)
        activations_keep_nearly_eight_bits(kernels)
        zeros_give_zeros_and_a_nan_stays_with_its_token(kernels)
        a_token_gets_the_same_bits_in_any_batch(kernels)
    a_query_that_sees_no_key_gives_zeros(kernels)
    other_shapes_are_left_to_ggml(kernels)
