"""The change detector: it follows the cases of a suite night by night, and never looks ahead.

`docs/methods/statistics.md` explains the model. Values are costs, whose differences are relative, and lower is better.
"""
