"""The model that a site keeps: `choice` picks it, and each other module adapts one kind."""
