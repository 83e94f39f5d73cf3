"""This module has only the C function of thread_pool.pxd."""
