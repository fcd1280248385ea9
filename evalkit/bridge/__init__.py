"""The bridge: a loopback OpenAI endpoint through which a user's own agent is steered, guarded and recorded.

`spec` loads the agent, a `functions.Function` or a `commands.Command`, and `agent` plays one turn with it.
A request goes from `server` (HTTP) to the turn's `desk` (order and failures) to its `relay` (the variant and
the guard), which tells the `recorder`. `spec` is light; `agent` loads the web server.
"""
