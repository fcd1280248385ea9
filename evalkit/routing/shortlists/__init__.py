"""Shortlists rank a catalogue against the request and keep its head."""

from evalkit.routing.shortlists.ranking import Ranking
from evalkit.routing.shortlists.shortlister import Shortlister

__all__ = ["Ranking", "Shortlister"]
