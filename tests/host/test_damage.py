"""Damaged copies of each kind of file: refused by name, left alone, and in little memory."""

import io
import json
import threading
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo

SPACE, STRATEGY = jbo.spaces.Box([0], [1]), jbo.RandomSearch()
MEMORY_CAP = 5_000_000  # bytes; the files have about ten thousand


def state_file(folder):
    like = jbo.init(SPACE, key=jax.random.key(0), capacity=4, strategy=STRATEGY)
    jbo.save(folder / "state", jbo.observe(like, [0.25, 0.5], [1, 2]))
    return folder / "state", lambda: jbo.load(folder / "state", like=like).rows


def study_file(folder):
    def opened():
        return jbo.Study(SPACE, strategy=STRATEGY, checkpoint=folder / "study")

    opened().observe([0.25, 0.5], [1, 2])
    return folder / "study", lambda: opened().result().history


def sweep_file(folder):
    def swept():
        return jbo.sweep(jnp.square, range(4), chunk_size=2, checkpoint=folder)

    swept()
    return folder / "runs.2.npz", swept


@pytest.fixture(params=[state_file, study_file, sweep_file])
def file(request, tmp_path):
    """A path, and a function that reads it."""
    return request.param(tmp_path)


def damaged_copies(content):
    rng = np.random.default_rng(0)
    is_archive = content.startswith(b"PK")
    yield b"" if is_archive else content[:1]  # an empty file is where a study may start
    for at in rng.choice(np.flatnonzero(np.frombuffer(content, np.uint8)), size=40):
        yield content[:at]
        yield content[:at] + content[at + 1 :]
        for junk in (bytes([content[at] ^ 0x55]), b"\xff" * 8, bytes(512)):
            yield content[:at] + junk + content[at + len(junk) :]
    # The last entry's sizes and offsets, and the directory's; or SQLite's header.
    for at in range(content.rindex(b"PK\x01\x02"), len(content)) if is_archive else range(20):
        yield content[:at] + b"\x7f" + content[at + 1 :]


@pytest.mark.quick_for("state|study")
def test_damage_is_refused_or_harmless(file):
    path, read = file
    copies, expected, refusals = list(damaged_copies(path.read_bytes())), read(), []
    read()  # anything left to compile
    for thread in threading.enumerate():  # an earlier test's study may still be tracing
        if thread.name == "jbo compiler":
            thread.join()
    tracemalloc.start()
    for content in copies:
        path.write_bytes(content)
        try:
            jax.tree.map(np.testing.assert_array_equal, read(), expected)
        except ValueError as error:
            refusals.append(str(error))
        assert path.read_bytes() == content
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(refusals) > 0.75 * len(copies)  # the rest hit dates and other bytes never read
    assert all(f"{path} is damaged" in message for message in refusals)
    assert peak < MEMORY_CAP


@pytest.mark.parametrize("make", [state_file, sweep_file])
def test_a_sound_archive_with_a_part_missing_is_refused(make, tmp_path):
    path, read = make(tmp_path)
    members = dict(np.load(io.BytesIO(path.read_bytes())))
    manifest = json.loads(members["manifest"].item())
    variants = [{k: v for k, v in members.items() if k != name} for name in members]
    for name in manifest:
        rest = {k: v for k, v in manifest.items() if k != name}
        variants.append(members | {"manifest": json.dumps(rest)})
    for variant in variants:
        with path.open("wb") as opened:
            np.savez(opened, **variant)
        with pytest.raises(ValueError, match="is damaged"):
            read()


def test_a_chunk_under_another_chunks_name_is_refused(tmp_path):
    path, read = sweep_file(tmp_path)
    path.write_bytes((tmp_path / "runs.0.npz").read_bytes())
    with pytest.raises(ValueError, match="is damaged: its runs start at 0"):
        read()
