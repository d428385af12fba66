"""Backward induction for models/dense.oomdp in plain NumPy. Prints its CPU seconds past the import, and the value."""

import time

import numpy as np

COMPUTERS, HORIZON = 10, 40
LINKS = [
    (1, 4),
    (1, 9),
    (2, 8),
    (3, 4),
    (3, 9),
    (4, 5),
    (5, 7),
    (6, 4),
    (6, 8),
    (7, 9),
    (8, 6),
    (8, 10),
    (9, 6),
    (10, 2),
]

started = time.process_time()
feeds = np.zeros((COMPUTERS, COMPUTERS))
for source, fed in LINKS:
    feeds[source - 1, fed - 1] = 1
up = (np.arange(2**COMPUTERS)[:, None] >> np.arange(COMPUTERS)) & 1
stays_up = np.where(up, 0.45 + 0.5 * (1 + up @ feeds) / (1 + feeds.sum(axis=0)), 0.05)
transitions = np.ones((COMPUTERS + 1, len(up), len(up)))
for action in range(COMPUTERS + 1):
    for computer in range(COMPUTERS):
        chance = np.ones((len(up), 1)) if action == computer + 1 else stays_up[:, [computer]]
        transitions[action] *= np.where(up[:, computer], chance, 1 - chance)
rewards = up.sum(axis=1) - 0.75 * (np.arange(COMPUTERS + 1) > 0)[:, None]
values = np.zeros(len(up))
for _ in range(HORIZON):
    values = (rewards + transitions @ values).max(axis=0)
print(time.process_time() - started, values[-1])
