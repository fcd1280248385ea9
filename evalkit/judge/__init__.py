"""The LLM judge: three votes on a turn, with quotations that code checks and an exam before it decides."""

from evalkit.judge.voting import Judge, estimate_requests, outage_judgement

__all__ = ["Judge", "estimate_requests", "outage_judgement"]
