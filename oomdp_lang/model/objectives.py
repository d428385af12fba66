"""What the objectives have in common."""

DISCOUNTING = ("discounted", "finite")
"""The objectives in which the discount plays a part."""
