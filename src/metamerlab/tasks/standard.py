"""The tasks that metamerlab comes with."""

import numpy as np

from metamerlab.tasks.form import TaskForm

ABX = TaskForm(
    orders=((0, 1, 0), (0, 1, 1)),
    gaps_ms=(500, 1000),
    alternatives=("first", "second"),
    instructions="Three images follow each other. Was the last the same as the first, or as "
    "the second?",
    decide=lambda distance: int(distance[2, 1] < distance[2, 0]),
    link="abx",
    phrase="an ABX task",
)
ODDITY = TaskForm(
    orders=((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    gaps_ms=(1000, 1000),
    alternatives=("first", "second", "third"),
    instructions="Three images follow each other, and two are the same. Which is different?",
    decide=lambda distance: int(np.argmin([distance[1, 2], distance[0, 2], distance[0, 1]])),
    link="oddity",
    phrase="a three-interval oddity task",
)
SPLIT_SCREEN = TaskForm(
    orders=((0, 1), (0, 1)),
    gaps_ms=(500,),
    alternatives=("left", "right"),
    instructions="An image is shown twice, and one half of it changes. Which half?",
    # The observer compares the first frame with the left, then the right, half of the second.
    decide=lambda distance: int(distance[0, 2] > distance[0, 1]),
    link="abx",  # As Broderick et al. analyze it.
    phrase="a split-screen task",
    split=True,
)
TWO_ALTERNATIVES = TaskForm(
    orders=((1, 0), (0, 1)),
    gaps_ms=(500,),
    alternatives=("first", "second"),
    instructions="Two images follow each other.",
    # The observer compares both intervals with a memory of image 0, which comes third.
    decide=lambda distance: int(distance[1, 2] > distance[0, 2]),
    link="2afc",
    phrase="a two-alternative forced-choice task",
    directed=True,
)
SAME_DIFFERENT = TaskForm(
    orders=((0, 0), (0, 1)),
    gaps_ms=(500,),
    alternatives=("same", "different"),
    instructions="Two images follow each other. Were they the same, or different?",
    decide=None,
    link="same-different",
    phrase="a same-different task",
    kind="same-different",
)
YES_NO = TaskForm(
    orders=((0,), (1,)),
    gaps_ms=(),
    alternatives=("no", "yes"),
    instructions="",
    decide=None,
    link="yes-no",
    phrase="a yes-no task",
    directed=True,
    kind="yes-no",
)
RATING = YES_NO._replace(
    alternatives=("1", "2", "3", "4", "5"), phrase="a rating task", kind="rating"
)
IDENTIFY = TaskForm(
    orders=((1,),),
    gaps_ms=(),
    alternatives=(),
    instructions="One image is shown.",
    decide=None,
    link="2afc",  # Never used: it is refused for metamers, and only they need a link.
    phrase="an identification task",
    directed=True,
    about="image",
)
