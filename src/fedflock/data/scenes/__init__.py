"""Images annotated with boxes or masks."""
