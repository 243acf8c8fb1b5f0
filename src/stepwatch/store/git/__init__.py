"""The store on a branch of a git repository. Each write adds a file there, and a local SQLite file has their sum."""
