"""FP-SFOA's way from an image to an answer. Sites and exported models both run this code."""
