"""The built-in plugins, written against the public API like anyone else's."""
