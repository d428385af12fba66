"""OPT, option-based policy transfer (MacGlashan, 2013, chapters 3 and 4).

Each source task becomes a transfer option (TOP), and a TD learner chooses among the TOPs and the primitive actions.

    tops.py      a TOP's policy, initiation set and termination condition (section 3.2.2), one TOP a mapping (4.1)
    updates.py   learning with TOPs: the updates and interruption (3.2.1)
    build.py     the defaults of v, ι and τ (3.2.3), and the three variants

Chapter 4's signatures, dominance and class-wise mappings are in `task_mapping/`.
"""
