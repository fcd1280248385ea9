import copy
import pickle

from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.records import Exchange, History, Turn
from tests.support.turns import call, exchange


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 6)), max_size=20))
def test_histories_that_share_a_list_behave_as_separate_lists(moves):
    pairs = [(History(), [])]
    for number, (which, keep) in enumerate(moves):
        history, plain = pairs[which % len(pairs)]
        new = Exchange(user=str(number))
        pairs.append((history.first(keep).then(new), [*plain[:keep], new]))
    for history, plain in pairs:
        assert (list(history), history[-2:], history[::-1]) == (plain, plain[-2:], plain[::-1])


def test_a_turn_is_written_copied_and_read_with_its_own_part_of_the_history():
    whole = History([exchange("One", call("log_in")), exchange("Two", call("pay"))])
    assert Turn(history=whole).succeeded() == {"log_in", "pay"}
    turn = Turn(history=whole.first(1))
    assert turn.succeeded() == {"log_in"}
    assert len(turn.data()["history"]) == 1 and "history" not in Turn().data()
    assert Turn.model_validate(turn.data()) == pickle.loads(pickle.dumps(turn)) == copy.deepcopy(turn) == turn
