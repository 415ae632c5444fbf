"""The roles: one file for each Faust agent, and `runtime`, the one corner that adapts Faust."""
