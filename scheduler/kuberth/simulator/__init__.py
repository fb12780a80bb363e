"""The production engine on an in-memory API and a virtual clock."""
