"""How the inner loops are compiled."""

from numba import njit

# Fast maths assumes that no NaN occurs, so kernels mark what is unknown by a weight of zero.
kernel = njit(cache=True, fastmath=True, error_model="numpy")
