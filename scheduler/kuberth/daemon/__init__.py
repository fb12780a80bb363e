"""`kuberth run`: wires the engine to a real API server, and serves health and metrics."""
