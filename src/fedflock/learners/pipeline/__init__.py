"""The FP-SFOA pipeline: SegNet finds regions, and a deep Q-network names them."""
