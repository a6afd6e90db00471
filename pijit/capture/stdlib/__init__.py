"""The rules for builtins and the standard library. Importing a module registers its rules with `builtins`."""
