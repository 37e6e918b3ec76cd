from typing import Annotated, Literal

import pytest
from pydantic import Field

from metamerlab.errors import InputError
from metamerlab.formats.schema import Record, respell, validate

Task = Literal["abx", "HV9"]


class Part(Record):
    name: str = "a"
    tasks: Annotated[tuple[Task, ...], Field(min_length=1)] | None = None
    size: float = Field(default=1, gt=0, le=1_000_000)
    count: int = 1


class Whole(Record):
    task: Task | None = None
    parts: tuple[Part, ...] = ()


def test_keywords_take_their_own_letter_case_and_names_keep_theirs():
    data = {"Task": "hv9", "PARTS": [{"name": "ABX", "Tasks": ["ABX", "Hv9"]}]}
    respell(Whole, data)
    expected = Whole(task="HV9", parts=[Part(name="ABX", tasks=["abx", "HV9"])])
    assert validate(Whole, data, "file") == expected


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"size": 0}, ".size: must be greater than 0, not 0."),
        ({"size": 2e6}, ".size: must be less than or equal to 1000000, not 2000000.0."),
        ({"size": "big"}, ".size: must be a number, not 'big'."),
        ({"count": 1.5}, ".count: must be a whole number, not 1.5."),
        ({"name": 7}, ".name: must be text in quotes, not 7."),
        ({"tasks": "abx"}, ".tasks: must be a list in square brackets, not 'abx'."),
        ({"tasks": []}, ".tasks: must list at least 1, not []."),
        ({"tasks": ["AXB"]}, ".tasks[1]: must be 'abx' or 'HV9', not 'AXB'."),
        ({"sise": 1}, ": unknown key 'sise'. Did you mean 'size'?"),
        (3, ": must be a table of keys, not 3."),
    ],
)
def test_a_fault_is_named_with_its_place(part, message):
    respell(Whole, data := {"parts": [part]})
    with pytest.raises(InputError) as raised:
        validate(Whole, data, "file")
    assert str(raised.value) == "file: parts[1]" + message
