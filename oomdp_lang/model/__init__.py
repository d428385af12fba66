"""The checked model of a task: frozen data, and pure functions of it."""
