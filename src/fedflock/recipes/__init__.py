"""The papers' settings, as TOML files."""
