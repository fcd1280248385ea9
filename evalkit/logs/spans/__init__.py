"""Traces, read into conversations.

`otel` and `platforms` read exports into the one `Span`, `conventions` finds requests and calls in a span's
attributes, and `trace` makes turns of a trace's spans.
"""
