"""The carrier for sites elsewhere: what is said, checked and summed, whatever line it crosses."""
