"""What a transfer method's policy does where it has learned too little: it asks its sources, as the learner did.

    advice.py    the sources and mappings, and the rules of `opt` and `value` by which they rate actions
    acting.py    the choice between learned values and advice
    storage.py   such a policy in a file

The rule of `auto` is in `auto/advice.py`.
"""
