"""The real API server: credentials, watches, writes, events and the Lease."""
