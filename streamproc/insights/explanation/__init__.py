"""`explain`: the slices, tools and reasons that account for a change in pass rate."""
