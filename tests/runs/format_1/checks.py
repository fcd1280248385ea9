from evalkit.stages import check, failed


@check("grounding")
def no_goodbye(turn):
    if "Goodbye" in (turn.reply or ""):
        return failed("said_goodbye", "The reply says goodbye.")
