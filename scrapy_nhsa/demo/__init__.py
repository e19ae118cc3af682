"""A small made-up site in the shape of the real one, for `make demo` and the tests."""
