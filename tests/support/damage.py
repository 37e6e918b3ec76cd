"""Random damage to a file's bytes, for fuzzing the parsers."""

PIECES = (
    b"\n", b"\r", b"\t", b" ", b",", b";", b'"', b".", b"-", b"0", b"\x00", b"\xff", b"nan",
    b"1e999", b"9" * 25, b"[", b"{", b"null", b"",
)  # fmt: skip


def damaged(data, rng):
    """`data` with a few insertions, deletions, repeats or a cut, from a `random.Random`."""
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        stop = start + rng.choice((0, 0, 1, 1, 3, 20))
        piece = rng.choice((*PIECES, data[start:stop] * 2))
        data = data[:start] + piece + (b"" if rng.random() < 0.05 else data[stop:])
    return data
