"""The risk model: a cheap estimate of the chance that the judge does not pass a trace."""
