"""Runs and findings as people and other programs read them: terminal, HTML, Markdown and JUnit."""
