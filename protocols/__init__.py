"""Runnable protocols, one for each published experiment."""
