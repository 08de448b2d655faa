"""The ways that a user's program may call a function of one key, for the contract suites."""

import jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

RUNS = PartitionSpec("runs")


def mesh_of(kind):
    return jax.make_mesh((jax.device_count(),), ("runs",), axis_types=(kind,))


def two_keys():
    return jax.random.split(jax.random.key(0))


def in_shard_map(function):
    """With its default checks."""

    def on_device(keys):
        return jax.lax.map(function, keys)

    mesh = mesh_of(AxisType.Auto)
    return jax.shard_map(on_device, mesh=mesh, in_specs=RUNS, out_specs=RUNS), two_keys()


def over_an_explicit_axis(function):
    sharding = NamedSharding(mesh_of(AxisType.Explicit), RUNS)
    return jax.vmap(function), jax.device_put(two_keys(), sharding)


def check_traces_in_every_mode(function):
    """Each of these raises as it traces, so nothing need be compiled."""
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        expected = jax.eval_shape(function, jax.random.key(0))
        for mode in (in_shard_map, over_an_explicit_axis):
            found = jax.eval_shape(*mode(function))
            assert (found.shape, found.dtype) == ((2, *expected.shape), expected.dtype)


def check_exports(function, platform):
    """Its text, which has every product at the highest precision, and no call to the host."""
    exported = jax.export.export(jax.jit(jax.vmap(function)), platforms=[platform])(two_keys())
    lines = exported.mlir_module().splitlines()
    products = [line for line in lines if "stablehlo.dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)
    assert not any("custom_call" in line and "callback" in line for line in lines)
    return lines
