"""Constants that the k-d tree shares with its kernels, in a module that does not import Numba."""

# The maximum number of points in a leaf.
LEAF_SIZE = 64
