"""A trial as arrays: its row of a state, and the one declaration of each column that is told."""
