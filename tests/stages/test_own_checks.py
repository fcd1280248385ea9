from evalkit.stages import Scorer
from tests.support.turns import turn


def test_a_crashing_check_errs_its_stage(tmp_path):
    file = tmp_path / "checks.py"
    file.write_text("from evalkit.stages import check\n@check('admission')\ndef fragile(trial): return 1 / 0")
    scores = Scorer([file]).score(turn("Hi"))
    assert "fragile check raised ZeroDivisionError" in scores.stages["admission"].explanation
    assert Scorer().score(turn("Hi")).outcome == "pass"
