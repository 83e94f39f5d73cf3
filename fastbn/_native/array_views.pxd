"""Float64 arrays, through NumPy's C API: slicing and reshaping cost four times as much."""

from libc.string cimport memcpy

cimport numpy as cnp


cdef inline object create_view(base, const double *data, int ndim, const Py_ssize_t *shape):
    """Return a read-only, C-contiguous view of `data`, which `base` must keep alive."""
    view = cnp.PyArray_New(
        cnp.ndarray, ndim, <cnp.npy_intp *>shape, cnp.NPY_FLOAT64, NULL, <void *>data, 0, 0, None
    )
    cnp.set_array_base(view, base)
    return view


cdef inline object create_buffer(Py_ssize_t size, double **data):
    """Return a read-only array of `size` zeros, which the caller fills through `data`."""
    cdef cnp.ndarray array = cnp.PyArray_ZEROS(1, <cnp.npy_intp *>&size, cnp.NPY_FLOAT64, False)
    cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
    data[0] = <double *>cnp.PyArray_DATA(array)
    return array


cdef inline object create_writable_view(owner, double *data, Py_ssize_t size):
    """Return a vector of `data`, which `owner` frees."""
    cdef cnp.ndarray view = create_view(owner, data, 1, &size)
    cnp.PyArray_ENABLEFLAGS(view, cnp.NPY_ARRAY_WRITEABLE)
    return view


cdef inline object copy_floats(const double *data, Py_ssize_t row_count, Py_ssize_t width):
    """Return a new matrix with the values of `data` or, if `width` is 0, a vector."""
    cdef cnp.npy_intp shape[2]
    shape[0], shape[1] = row_count, width
    cdef cnp.ndarray array = cnp.PyArray_SimpleNew(2 if width else 1, shape, cnp.NPY_FLOAT64)
    memcpy(cnp.PyArray_DATA(array), data, cnp.PyArray_SIZE(array) * sizeof(double))
    return array
