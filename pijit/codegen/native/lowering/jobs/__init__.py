"""The driver of array kernels, which is compiled once. A job is one run of a kernel."""
