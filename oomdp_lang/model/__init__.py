"""From a syntax tree to the checked, typed model of one task."""
