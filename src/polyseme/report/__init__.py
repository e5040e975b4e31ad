"""Results for people to read: plain tables, and HTML pages that need no network."""
