"""FP-SFOA's texture features: four maps of a patch, each described in two ways."""
