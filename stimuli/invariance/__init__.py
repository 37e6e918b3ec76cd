"""Invariant representations: HMAX C1, and signatures pooled over the orbits of templates."""
