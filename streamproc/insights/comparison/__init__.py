"""The release gate: is a candidate version no worse than the baseline, within a tolerance?"""
