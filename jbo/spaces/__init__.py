"""Where to search: a pytree of parameters, a `Box`, a `Pool` or a `Table`; any `Constrained`."""

from jbo.spaces._choices import Categorical, Discrete
from jbo.spaces._constructors import Box, Constrained, Pool
from jbo.spaces._fidelity import Fidelity
from jbo.spaces._inputs import columns, encode
from jbo.spaces._mixture import mixture
from jbo.spaces._parameters import Integer, Real
from jbo.spaces._region import Region
from jbo.spaces._table import Table

__all__ = [
    "Box",
    "Categorical",
    "Constrained",
    "Discrete",
    "Fidelity",
    "Integer",
    "Pool",
    "Real",
    "Region",
    "Table",
    "columns",
    "encode",
    "mixture",
]
