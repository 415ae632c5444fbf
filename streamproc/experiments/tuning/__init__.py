"""Judges labelled traces under a candidate policy, and picks examples for the judge from them."""
