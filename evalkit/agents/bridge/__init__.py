"""The bridge: a loopback OpenAI endpoint through which a user's own agent is steered, guarded and recorded.

`spec` is light; `agent` loads the web server.
"""
