"""Self-tuning federated recognition."""
