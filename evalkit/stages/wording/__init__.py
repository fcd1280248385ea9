"""What a reply's words promise, claim, ask or decline. The cues are in one table per language."""

from evalkit.stages.wording.acts import unkept_promise, wrong_action
from evalkit.stages.wording.claims import misreport
from evalkit.stages.wording.reply import Reply, cues_for

__all__ = ["Reply", "cues_for", "misreport", "unkept_promise", "wrong_action"]
