"""The back end of `Swarm(compiled=True)`: guards and statements as native loops, which are called kernels.

A kernel never raises. It works out one entity's values in locals, and stores them only if nothing unusual came up,
such as a division by zero or an int near the end of its range. Otherwise it *declines* that entity, and the NumPy back
end runs the same code for it. So errors, warnings and rare cases are written once, in `swarm.language`.

`actions` and `fusion` decide which code becomes a kernel. `expressions` and `neighbours` read that code, and
`operations` and `draws` write its `source`, which may call `primitives` and `search_primitives`. `loading` has Numba
compile it unless it is in the `cache`, and `kernels` calls the result on `threads`.
"""
