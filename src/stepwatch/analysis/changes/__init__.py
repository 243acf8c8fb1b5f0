"""The gate's first step: it finds each case's levels, night by night, and never looks ahead.

`docs/methods/statistics.md` explains the model. Values are costs, whose differences are relative, and lower is better.
"""
