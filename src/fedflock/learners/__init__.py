"""What sites compute, and how the coordinator turns their replies into a model."""
