"""How many pairs a verdict usually needs, from the seeded simulations."""


def usual_pairs() -> str:
    return (
        "A clearly worse candidate is usually rejected within 100 to 300 pairs. Promoting one takes about 400 pairs "
        "if its answers equal the primary's, and 1,000 to 3,000 with a judge if they differ. "
        "Each context counts once, however many requests it makes."
    )
