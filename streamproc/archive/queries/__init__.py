"""SQL over the archive. A user's value reaches it only through `literals`."""
