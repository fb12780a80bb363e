"""The configuration file: reading it, finding the plugins that it names, and resolving its profiles."""
