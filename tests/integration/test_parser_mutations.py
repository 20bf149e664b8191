"""Each binary parser returns a result or raises its documented error. See also manual/fuzz_parsers.py."""

import contextlib
import random

import pytest

from tests.helpers.parser_inputs import TARGETS

pytestmark = pytest.mark.integration

MUTATION_COUNT = 300


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_seed_inputs_are_valid(target):
    for content in target.seeds:
        assert target.parse(content)


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence:DeprecationWarning")
@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_mutated_input_raises_only_documented_error(target):
    generator = random.Random(0)
    for _ in range(MUTATION_COUNT):
        content = target.mutate(generator.choice(target.seeds), generator)
        with contextlib.suppress(target.expected_error):
            target.parse(content)
