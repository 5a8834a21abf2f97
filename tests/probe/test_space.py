"""`--params`, and what a space may hold."""

import numpy as np
import pytest

from devrun.errors import UserError
from devrun.probe.space import DeclaredSpace, from_params

import ttnn

SPACE = DeclaredSpace({"h": range(64, 0, -1), "k": np.array([5, 1, 3]), "dtype": [ttnn.bfloat16, ttnn.float32]})


def test_numbers_ascend_and_other_values_keep_their_order():
    assert SPACE.described() == {
        "h": {"start": 1, "stop": 65, "step": 1},
        "k": [1, 3, 5],
        "dtype": ["bfloat16", "float32"],
    }


def test_params_give_the_spaces_own_objects_and_any_other_value_as_it_is():
    given = ['{"dtype": "float32", "h": 100}', '[{"k": 3}, {"k": 3}]']
    assert [case for _, case in from_params(given, SPACE)] == [
        {"h": 100, "k": 1, "dtype": ttnn.float32},
        *[{"h": 1, "k": 3, "dtype": ttnn.bfloat16}] * 2,
    ]


def test_params_may_come_from_a_file_that_another_program_saved():
    [(name, case)] = from_params(['\ufeff{\r\n"h": 32.0, "k": 7e0}\r'], SPACE)
    assert (name, type(case["h"]), type(case["k"])) == ("h32-k7-bfloat16", int, int)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{h: 1}", "not JSON"),
        ('{"dtyp": 1}', "'dtype'"),
        ("3", "a dict"),
        ('{"h": "32"}', "h cannot be '32'; write it without quotes"),
        ('{"dtype": "ttnn.float32"}', "did you mean 'float32'"),
    ],
)
def test_bad_params_are_refused_with_their_cause(text, words):
    with pytest.raises(UserError, match=words):
        from_params([text], SPACE)


@pytest.mark.parametrize("values", [{"h": []}, {"h": "abc"}, {"h": {1, 2}}, {"h": 3}, {"seed": [1]}])
def test_a_space_that_cannot_be_searched_in_order_is_refused(values):
    with pytest.raises((TypeError, ValueError, UserError)):
        DeclaredSpace(values)
