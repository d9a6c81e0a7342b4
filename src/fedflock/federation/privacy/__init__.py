"""Masks, noise, and the policy and ledger by which a site decides what it gives."""
