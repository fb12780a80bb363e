"""The volume binder: storage objects indexed by the nodes that they serve, and the volumes set aside for pods."""
