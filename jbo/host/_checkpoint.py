"""Save a state, and load it into the structure of another."""

import os

import jax
import jax.numpy as jnp

from jbo._core.checks import check_type
from jbo._core.modes import with_blanks
from jbo.host._archive import is_key, resolved
from jbo.host._database import Database, is_database
from jbo.host._state_file import read_state, restore, write_state
from jbo.host._study_tables import Saved, updated
from jbo.loop._state import State, raise_errors


@with_blanks
def save(path: str | os.PathLike[str], state: State) -> None:
    """Write `state`, or a stack of states, to one file, atomically and without pickle.

    >>> import tempfile
    >>> path = tempfile.mkdtemp() + "/state.npz"
    >>> state = jbo.init(jbo.spaces.Box([0], [1]), key=jax.random.key(0), capacity=10)
    >>> jbo.save(path, jbo.observe(state, [0.5], 2.0))
    >>> jbo.load(path, like=state)
    State(1 of 10 trials, BayesOpt)
    """
    check_type(state, State, "state")
    if is_database(path := resolved(path)):
        raise ValueError(f"{path} is the checkpoint of a Study, which saves itself")
    raise_errors(state.faults)
    write_state(path, state)


@with_blanks
def load(path: str | os.PathLike[str], *, like: State) -> State:
    """The state saved at `path`, or a study's. Make `like` by `init`, with any key and capacity.

    `like` supplies the code that a file cannot hold; what `pretrain` learned is in the file.
    One that is damaged, or from another space, strategy, problem or precision, is refused.
    """
    check_type(like, State, "like")
    if (database := Database.at(path := resolved(path))) is None:
        return restore(path, *read_state(path, like), like)
    with database.transaction(writing=False):
        changes = database.changes(0)
    state = updated(path, Saved.before(like), *changes).record.state
    arrays = jax.tree.map(lambda leaf: leaf if is_key(leaf) else jnp.asarray(leaf), state)
    return arrays.replace(space=state.space)
