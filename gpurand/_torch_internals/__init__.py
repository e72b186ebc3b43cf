"""The only package that names private interfaces of torch or compares its version.

Each interface has a contract test in tests/project/test_torch_internals.py. Importing `compiler`
or `dtensor` takes about a second, so `import gpurand` must not import them.
"""
