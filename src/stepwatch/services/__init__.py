"""The world outside: other programs, git, CI, HTTP, GitHub and signals."""
