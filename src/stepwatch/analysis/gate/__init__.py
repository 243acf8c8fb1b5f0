"""The gate. `analysis.changes` finds each case's levels, and three more steps lead from those to the record:

    levels ─ describe ─▶ episodes ─ group ─▶ changes ─ reconcile ─▶ events

`suites` takes these steps for a suite on one branch. `verdicts` then says where each case stands tonight.
"""
