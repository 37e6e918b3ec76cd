"""Ranking models against responses to images: by similarity structure, and by prediction."""
