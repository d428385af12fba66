"""A short, seeded run of damaged texts and stored files."""

from collections import Counter

from hardening.mutation import stored_files, try_file, try_text


def test_a_damaged_text_is_refused_with_a_place_or_runs():
    verdicts = Counter(map(try_text, range(200)))
    assert min(verdicts["ran"], verdicts["refused"]) > 10


def test_a_damaged_policy_trial_or_manifest_is_refused_or_works(tmp_path):
    paths = stored_files(tmp_path)
    verdicts = Counter(try_file(paths, seed) for seed in range(80))
    assert min(verdicts["ran"], verdicts["refused"]) > 3
