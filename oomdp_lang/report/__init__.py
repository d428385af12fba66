"""Results as people see them: tables, figures, the HTML page and notebook displays."""
