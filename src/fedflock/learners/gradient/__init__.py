"""The one round loop, with its plan and search, for anything that is trained by gradient."""
