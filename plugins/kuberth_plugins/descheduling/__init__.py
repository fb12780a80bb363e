"""The Kubernetes descheduler's strategies and its DefaultEvictor, under their own names and with their args."""
