"""The cases of scripts/compile_suite.py, by topic."""
