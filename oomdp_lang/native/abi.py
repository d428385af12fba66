"""The calling convention of compiled tasks.

Every function is `int64 f(int64* context, int64* input, int64 number, int64* output)`. A negative result `~n`
is the fault of site `n`. The context starts with the words below; scratch space follows.
"""

RANDOM = 0
REWARD = 1
"""The step's reward, as a double."""
TAPE = 2
"""The address of the choices that draws take in place of random ones."""
TAPE_LENGTH = 3
OPTION_COUNT = 4
"""At a draw past the end of the tape: the options are this many numbers from FIRST_OPTION on."""
FIRST_OPTION = 5
OPTION_WEIGHTS = 6
"""Where in the context the options' weights lie, or 0 if they are equally likely."""
DRAW_SITE = 7
HAS_DIGEST = 8
"""0, or how the digest covers the state: BY_WORDS, or BY_KEY, which leaves that to the lister."""
BY_WORDS, BY_KEY = 1, 2
DIGEST = 9
"""Two words of hash over all that the rest of the step depends on."""
NODE, AVERAGED = 9, 10
"""After a FACTORED step: its chance node, and the size of the terms of its mean reward."""
SEARCH = 11
"""In a key function's context: the addresses of the search for a canonical order, and of that one's context."""
SEARCH_CONTEXT = 12
KEY_CONTEXT = 13
"""Where each state numbers its own actions: the address of a context for the key function."""
HEADER_WORDS = 16

# Results of `reset`, `step` and `status`.
RUNNING = 0
TERMINAL = 1
GOAL = 2
NEEDS_DRAW = 3
REJECTED = 4
FACTORED = 5

NEEDS_ROOM = -(2**62)
"""What a kernel gives when its tables must grow before it can go on."""
