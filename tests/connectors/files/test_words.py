import math

import pyarrow as pa

from connectors.words import to_number, to_numbers


def test_words_numbers_and_states():
    texts = ["MAN", "Auto", " cascade ", "Remote Cascade", "2.5", "", None, "Bad Input"]
    *numbers, state = to_numbers(pa.array(texts)).to_pylist()
    assert numbers == [0, 1, 2, 3, 2.5, None, None]
    assert math.isnan(state)
    assert [to_number(word) for word in ("running", "OFF")] == [1, 0]
