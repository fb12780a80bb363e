"""Why a pod is where it is, or nowhere, and what would change that: the engine's answers on a copy of a cluster."""
