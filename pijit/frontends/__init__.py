"""The ways in which code reaches pijit: the import hook and its settings, cells, other compilers and old pickles."""
