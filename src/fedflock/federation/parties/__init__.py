"""Who is in a federation: each party's folder, keys and certificates."""
