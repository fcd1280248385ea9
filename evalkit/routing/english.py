"""The English wording that routing relies on. The local embedding model is English too."""

import re

STOP_WORDS = frozenset(
    """a about am an and any are as at be been but by can could did do does for from had has have he her here
    him his how i if in into is it its just like m may me might my need of on or our please s she should so some
    t than that the their them then there these they this those to us ve want was we were what when where which
    who why will with would you your""".split()  # noqa: SIM905
)

NO_TOOL_EXAMPLES = (
    "Hello there",
    "Good morning, how are you?",
    "Thanks, that's all I needed",
    "Great, thank you very much for your help!",
    "Goodbye, have a nice day",
    "Who are you?",
    "Am I talking to a real person or a bot?",
    "What can you help me with?",
    "Never mind, forget it",
    "No thanks, leave it as it is",
    "Okay, got it",
    "I'll think about it and come back later",
    "Tell me a joke",
    "Sorry, I sent that by mistake",
)
"""Small talk, which calls for no tool in any suite."""

AGREEMENTS = (
    "Yes please",
    "Yes, go ahead",
    "Sure, do it",
    "Yep, that's right, I confirm",
    "OK, please do that",
)
"""Messages that take up what the assistant has just offered."""

CONTINUATIONS = (
    "And what about the other one?",
    "How about AB-123?",
    "And AB-123?",
    "Same for the second one",
    "It's AB-123",
    "AB-123",
    "Sorry, I meant AB-123",
    "The first one",
    "Please try again",
    "Anything else like that?",
)
"""Messages that carry on with the request before them."""

CLAUSE_BREAK = re.compile(r"[.!?;]+\s+|,\s+|\s+[-–—]+\s+|\s+(?=(?:but|and|then|just|instead)\b)", re.I)
NEXT_REQUEST = re.compile(
    r"[,.;!?]?\s+(?:and\s+)?(?:then|also|after that|afterwards)\b,?\s*|,?\s+and\s+|[.;!?]\s+", re.I
)
RULED_OUT = re.compile(
    r"\b(?:do\s*n[o'’]?t|no need to|never|not (?:going|ready|trying|looking|asking)(?: you)? to|without)\s+"
    r"(?!(?:know|remember|recall|have|see|think|mind|understand|forget|care|like|need (?:it|th\w+)|"
    r"want (?:it|th\w+|my)|arrived|came|got|received|showed)\b)"
    r"|\b(?:not|before (?:I|we))\s+(?:\w+ing\b|(?<=I )|(?<=we ))",
    re.I,
)
"""From here to the end of its clause the user says what not to do, or not yet."""
