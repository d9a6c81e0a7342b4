"""`python -m fedflock`."""

from fedflock.cli import main

main()
