"""The LLM judge: three blind votes on a turn. It stands beside the stages and never changes them."""

from evalkit.judge.voting import Judge

__all__ = ["Judge"]
