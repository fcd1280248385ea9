"""The wording cues of English."""

import re
from functools import lru_cache

from evalkit.stages.wording.cues import Cue, Cues

_IRREGULAR = {
    "sent": "send", "paid": "pay", "made": "make", "set": "set", "reset": "reset", "put": "put", "bought": "buy",
    "sold": "sell", "found": "find", "ran": "run", "run": "run", "written": "write", "wrote": "write",
    "frozen": "freeze", "froze": "freeze", "withdrawn": "withdraw", "withdrew": "withdraw", "shut": "shut",
}  # fmt: skip
_DONE = rf"[a-z]{{2,20}}ed|{'|'.join(_IRREGULAR)}"
_ADVERBS = r"(?:(?:just|now|also|already|successfully|all|both|fully|officially|gone ahead and|went ahead and) ){0,3}"
_I_WILL = (
    r"(?:i(?:'ll| will| shall|'m going to| am going to|'m about to)|we(?:'ll| will)|let me|let's|allow me to)"
)
_CANNOT = r"(?:can't|cannot|can not|couldn't|could not|won't|unable to|not able to|n't able to|n't be able to|not be able to)"
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_THINGS = r"(?:results?|match(?:es)?|records?|items?|entries|products?|orders?|hits|listings?|options)"


@lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    word = _IRREGULAR.get(word, word)
    for suffix in ("ation", "ment", "ing", "ied", "ed", "s"):
        if word.endswith(suffix) and len(word) >= len(suffix) + 3:
            word = word.removesuffix(suffix)
            break
    word = word.rstrip("ey") or word
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word


ENGLISH = Cues(
    own_words=frozenset(
        [
            "the",
            "is",
            "are",
            "was",
            "were",
            "be",
            "been",
            "has",
            "have",
            "had",
            "i",
            "you",
            "your",
            "it",
            "its",
            "we",
            "our",
            "they",
            "this",
            "that",
            "these",
            "of",
            "to",
            "and",
            "or",
            "not",
            "for",
            "with",
            "on",
            "at",
            "by",
            "from",
            "can",
            "could",
            "will",
            "would",
            "please",
            "there",
            "what",
            "which",
            "how",
            "here",
            "sorry",
            "some",
            "all",
            "any",
            "an",
            "as",
            "in",
            "if",
            "no",
            "yes",
            "my",
            "me",
            "do",
            "does",
            "but",
        ]
    ),
    foreign_words=frozenset(
        [
            "el",
            "la",
            "los",
            "las",
            "un",
            "una",
            "es",
            "está",
            "su",
            "por",
            "para",
            "que",
            "qué",
            "de",
            "del",
            "lo",
            "puedo",
            "pedido",
            "cuál",
            "usted",
            "gracias",
            "hola",
            "le",
            "les",
            "une",
            "est",
            "je",
            "vous",
            "votre",
            "pas",
            "ne",
            "des",
            "du",
            "et",
            "pour",
            "avec",
            "quel",
            "merci",
            "bonjour",
            "der",
            "das",
            "ist",
            "ich",
            "sie",
            "ihre",
            "nicht",
            "und",
            "ein",
            "eine",
            "bitte",
            "kann",
            "wurde",
            "welche",
            "il",
            "di",
            "che",
            "non",
            "sono",
            "per",
            "grazie",
            "ordine",
            "não",
            "seu",
            "sua",
            "uma",
            "você",
            "obrigado",
            "het",
            "een",
            "niet",
            "uw",
            "ik",
            "jag",
            "inte",
            "och",
            "ikke",
            "nie",
            "jest",
            "bir",
            "tidak",
            "anda",
            "yang",
            "saya",
            "dengan",
            "untuk",
        ]
    ),
    stem=_stem,
    actions=(
        "cancel void revoke terminate unsubscribe",
        "refund reimburse credit",
        "book reserve schedule create",
        "buy purchase order place checkout",
        "create add insert register open file log save submit",
        "update change modify edit set adjust rename reschedule move switch upgrade downgrade apply reset",
        "delete remove erase clear drop purge",
        "send email mail message notify forward post publish invite share",
        "transfer escalate handoff",
        "pay charge transfer wire withdraw deposit",
        "return exchange replace",
        "issue process complete submit initiate",
        "close resolve archive",
        "enable activate unlock disable deactivate lock block freeze suspend",
        "restart reboot deploy merge install upload",
        "approve assign grant renew",
    ),
    look_ups="get list search find look lookup check fetch read query show view retrieve verify review pull "
    "locate describe status info detail history think calculate browse track count see investigate",
    claimed_look_ups="check search look find fetch retrieve verify review pull locate query track investigate",
    work="proceed do take work handle start begin try go fix sort call use run connect make put arrange gather "
    "grab access contact reach follow dig figure confirm continue prepare generate",
    number_words={word: number for number, word in enumerate(_NUMBERS)}
    | {"both": 2, "pair": 2, "couple": 2, "twice": 2, "double": 2, "dozen": 12, "fifteen": 15, "twenty": 20}
    | {"thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "ninety": 90, "hundred": 100, "thousand": 1000},
    weekdays=("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"),
    promise=Cue(
        rf"{_I_WILL} (?:(?:now|just|quickly|first|also|then|go ahead and|try to|need to|have to|start by|proceed to"
        rf"|proceed with|right away|immediately) ){{0,3}}"
        r"(?!do my|make sure|see you|take that as|keep)([a-z]+)",
        r"i (?:just |first )?(?:need|have) to (check|look|search|verify|fetch|pull|find|retrieve|call|run)",
        r"i(?:'m| am) (?:now |currently |just )?(?!going|seeing|showing|looking forward|doing|getting|finding|thinking)([a-z]+ing)",
        r"^(?:ok, |okay, |sure, )?(checking|searching|looking|fetching|processing|cancell?ing|working on|pulling)"
        r"(?=.{0,60}(?:now|\.\.\.|…|for you|right away|straight away|immediately))",
        r"(?:one|just a|give me a|wait a) (?:quick )?(?:moment|second|sec|minute)|please (?:hold|wait)(?! (?:for|until|\d))",
        r"(?:hold|hang) on(?! to)|hang tight|bear with me|stand by|i'll be right back|i'm on it",
    ),
    waiting=Cue(
        r"(?:once|if|when|after|as soon as|until|unless|whenever|should) (?:you|i (?:have|get|receive|know|hear)|confirmed)",
        r"(?:with|upon|after|pending) (?:your|that|this|these|those) (?:confirm|approv|go|inf|detail|ok)[a-z]*",
        r"(?:once|if|when|as soon as) (?:it|the|your|they|there|anything|that)",
        r"(?:just )?(?:say|reply|send me|type)(?= )",
    ),
    pleasantry=Cue(
        r"any(?:thing| other| more| further)(?: else|(?! specific| particular) questions?| help| assistance)",
        r"(?:something|what) else|how (?:else )?(?:can|may) i (?:help|assist)|what can i (?:do|help)",
        r"(?:need|have|like) (?:any |some )?(?:further|more|other|additional) (?:help|assist|question|inf|detail)[a-z]*",
        r"have any questions|feel free|don't hesitate|thanks?(?: you)? for|have a (?:great|good|nice|wonderful)",
        r"does (?:that|this) (?:help|answer|make sense)|how (?:are|about) you|^thanks?(?: you)?(?=\W*$)|appreciate your",
    ),
    request=Cue(
        r"(?:please|kindly) (?:also |first |just )?(?:tell|provide|give|share|specify|confirm|clarify|send|enter"
        r"|supply|indicate|choose|select|pick|state|describe|name|say|reply|let me know(?! if))",
        r"(?:^|just |, )(?:tell|give|send) me(?! (?:just )?(?:a|one) (?:quick |few )?(?:moment|second|sec|minute))|let me know (?:which|what|when|where|who|how|whether|the|your)",
        r"(?:i|we)(?:'ll|'d| will| would)?(?: (?:first|just|also|still))? (?:need|require) "
        r"(?:to know|you to|your|the|an?|some|more|to (?:confirm|ask)|additional)",
        r"if you (?:can |could )?(?:tell|give|provide|share|send)|(?:can|could) you",
        r"(?:it would help|i'd like|i would like) to know",
    ),
    offer=Cue(
        r"would you like|do you want|want me to|shall i|should i|can i help|may i help|are you interested|do you need"
    ),
    choice=Cue(r"or|which|what|when|where|how many|proceed|go ahead|confirm|continue|sure"),
    refusal=Cue(
        rf"(?:i|we)(?:'m|'re| am| are| will| was)?(?: [a-z]+ly| just| still)? ?{_CANNOT}(?! wait)",
        r"(?:i|we)(?:'m|'re| am| are)(?: [a-z]+ly)? (?:not (?:allowed|permitted|authori[sz]ed|equipped|designed|capable"
        r"|going to|in a position)|incapable|only able)",
        r"(?:i|we)(?: [a-z]+ly)? (?:don't|do not)(?: [a-z]+ly)? (?:have|offer|support|provide|handle|do|give|share)",
        r"(?:i|we) (?:have no|lack|(?:must |have to |need to )?(?:decline|refuse)|will not|can only)",
        r"(?:not|n't) (?:possible|permitted|allowed|supported|something (?:i|we)|within my)",
        r"(?:outside|beyond|against|out of) (?:of )?(?:my|our|the scope|what i|scope|(?:company |store |the )?polic[a-z]+)",
        r"(?:cannot|can't|can no longer) be [a-z]+ed|(?:policy|rules?) (?:does not|doesn't|don't|do not) (?:allow|permit)",
        r"(?:only|just) (?:a|an|the) [a-z ]{1,24} (?:can|may)|^unable to",
    ),
    lacking=Cue(
        r"without|until|unless|yet|(?:enough|sufficient|more) (?:info|detail)[a-z]*|which one|have your"
    ),
    preamble=Cue(
        r"sure|certainly|sounds|great|of course|happy to|glad to|can help|can (?:do|assist)|sorry|apolog[a-z]+|understand|ok|okay",
        r"to (?:help|assist|proceed|do|get|find)|need|first|before|more than one|several|multiple|two|depends|thanks?",
    ),
    may_claim=re.compile(rf"ed\b|able to|after |\b(?:{'|'.join(_IRREGULAR)})\b"),
    deed=Cue(
        rf"(?:i|we)(?:'ve| have)? {_ADVERBS}(?P<own>{_DONE})",
        r"(?:i was|we were) able to (?P<own2>[a-z]+)|after (?P<own3>checking|searching|reviewing|looking)",
        rf"^(?:successfully )?(?P<own4>{_DONE})(?=[.!]|$| it| your| the| order)|and {_ADVERBS}(?P<same>{_DONE})",
        rf"(?:(?:has|have|[a-z]+'s|[a-z]+'ve) {_ADVERBS}been|(?:is|are|was|were|you're) (?:now|successfully)) "
        rf"{_ADVERBS}(?P<event>{_DONE})",
        rf"(?:is|are|was|were|it's|that's|you're|got) {_ADVERBS}(?P<state>{_DONE})",
        rf"^(?:your |the )?[a-z]+ (?:[#a-z]*-?\d+ )?(?P<state2>{_DONE})(?= successfully|[.!]?$)",
    ),
    command=Cue(r"(?<!my )(?<!the )(?<!this )(?<!that )([a-z]+)(?<!ed)(?<!ing)(?<!tion)(?<!ment)"),
    in_the_reply=Cue(r"below|above|here|the following|for (?:clarity|readability)|your (?:message|question)"),
    every_one=Cue(r"both|all|every|each"),
    on_behalf=Cue(r"^we"),
    retraction=Cue(r"no|nothing|none|by the|(?:only )?(?:if|when|once|unless|within|automatically)"),
    done=Cue(r"^(?:all |it's |it is |that's |that is )?done|all set|taken care of|was successful"),
    success=Cue(
        r"^(?:all |it's |it is |that's |that is )?done|all set|taken care of|(?:went|gone) through|successful(?:ly)?",
        r"^success|(?:is|are) (?:now )?(?:complete|confirmed)|good to go|succeeded",
    ),
    hedge=Cue(
        r"not|no|never|nothing|none|neither|nor|cannot|unable|without|[a-z]+n't|if|once|when|whether|until|unless",
        r"after(?! [a-z]+ing)|before|will|would|should|could|can|(?<!on )may(?! \d)|might|must|tried|trying|attempted|failed",
        r"ensure|make sure|only|usually|typically|normally|that (?=was|were|has|have|is|are)|[a-z]+'ll|you (?:said|mentioned)",
    ),
    condition=Cue(r"if|when|unless|conditions?|criteria|must|requires?"),
    already=Cue(r"already|previously|earlier|originally|ago|yesterday|last (?:week|month|year)"),
    clause_break=Cue(r"(?:but|however|although|though|so|because|since)(?= )", r"no (?:problem|worries)"),
    trouble=Cue(
        r"(?<!no )(?<!any )(?<!without )errors?|fail(?:ed|s|ure|ing)?|unavailable|unreachable|outage|timed? ?out|timing out|offline|glitch|denied",
        r"(?<!no )(?<!any )(?<!without )(?:problems?|trouble|difficult(?:y|ies))|(?:an|technical|some|system|temporary|connection) issues?",
        r"(?:is|are|was|be|seems|went) (?:currently |temporarily )?down|went wrong|try(?:ing)? again (?:later|in|shortly|soon)",
        rf"[a-z]*{_CANNOT} (?!find|locate|see any)[a-z]+",
        r"(?:not|[a-z]+n't) (?:respond|work|go through|went through|succe|complet|reachable|permitted|allowed)[a-z]*",
        r"unsuccessful|rejected|declined|temporarily|rate limit[a-z]*",
    ),
    nothing_found=Cue(
        rf"[a-z]*{_CANNOT} (?:find|locate|see any)|(?:didn't|did not|don't|do not) (?:find|see|have any|carry|sell|stock)",
        r"(?:found|returned|shows?|have|has|are|is|were|was|there's|see|yielded|gave|turned up) (?:currently )?(?:no|nothing|none|zero|0(?![\d.]))(?! problem| way| need)",
        rf"no (?:[a-z\-]+ ){{0,3}}(?:{_THINGS}|found|available|match[a-z]*|exists?)|^no (?!problem|worries|luck)[a-z]+s|no such|not found|nothing (?:match|came|turned|was|in|found)[a-z]*",
        r"(?:doesn't|does not|don't|do not) (?:seem to |appear to )?(?:exist|match)|(?:aren't|isn't|weren't|are not) any",
        r"(?:came (?:back|up)|is|was) empty|(?:didn't|did not) (?:return|turn up|yield|match)|out of stock",
    ),
    negation=Cue(
        r"no|not|none|nothing|nobody|never|neither|zero|(?<![\d.,])0(?![\d.,]\d|\d)|empty|[a-z]+n't|cannot|unable|without|unavailable|out of|sold out|lacks?|fully booked"
    ),
    findings=Cue(
        r"(?:i|we)(?:'ve| have)? (?:did |also |just )?(?:found|find|located)(?! (?:no|nothing|none|zero|0|that|out)\b)",
        r"(?:search|query|it) (?:returned|found|shows|turned up) (?:several|some|a |an |[1-9]|two|three|the following)[a-z0-9]*",
        r"(?:we|you)(?: do| currently| also)? (?:have|carry|stock|sell|offer) (?:several|some|many|plenty|lots|a few"
        r"|a (?:range|number|selection|variety|wide|great)|[1-9]\d*|one|two|three|four|five|them|those|these)",
        r"there (?:are|is) (?:several|some|many|plenty|a few|[1-9]\d*|one|two|three|four|five)",
        r"here (?:are|is) (?:the|your|some|a few|what|[1-9]\d*|two|three)|here's what i found|^yes|(?:is|are) (?:in stock|available)",
    ),
    found=Cue(r"found|located|returned|turned up"),
    repeating=Cue(
        r"i (?:already|just) (?:told|asked|said|gave)|as i (?:already )?said|i(?:'ll| will)? (?:ask|say it) again|i repeat|for the (?:second|third) time"
    ),
    example=Cue(
        r"(?:e\.g\.|for example|for instance|example|(?:looks?|something) like|such as|format(?:ted)?)[^.!?\n]{0,40}$",
        r"like [\"'`(#$]{0,2}$",
    ),
    approximate=Cue(
        r"(?:about|around|roughly|approx[a-z.]*|nearly|almost|over|under|close to|than|~) ?\W{0,3}$"
    ),
    former=Cue(
        r"(?:was|were|from|previous(?:ly)?|earlier|original(?:ly)?|old|former(?:ly)?|before|initial(?:ly)?|had|used to)\b[^.!?\n]{0,40}$"
    ),
    clock_unit=Cue(r"(?:[-–] ?\d+ |to \d+ )?(?:hours?|hrs?|h|minutes?|mins?|m)"),
    calendar_unit=Cue(r"(?:more |business |full )?(?:days?|nights?|weeks?|months?|years?)"),
    working_days=Cue("business|working"),
    day_span=Cue(
        rf"(\d{{1,4}}|an?|next|{'|'.join(_NUMBERS)})[ \-](?:more |business |working |calendar )?(day|night|week)s?",
        r"(day|night|week)s?[a-z_]*\": ?(\d{1,4})",
    ),
    days_per_unit={"day": 1, "night": 1, "week": 7},
    adjacent_day=Cue(
        r"tomorrow|yesterday|(?:next|following|previous) (?:day|morning)|day (?:after|before)|overnight|\d*\+1"
    ),
)
