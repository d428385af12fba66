"""The learning methods: a registry, `learn`, and then a file or folder for each method."""
