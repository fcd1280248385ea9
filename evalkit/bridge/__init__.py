"""The bridge: a loopback model endpoint through which a user's own agent is steered, guarded and recorded.

- Starting the agent: `spec` names it, `loading` finds it, `programs` runs it, in the `environment` it needs.
- Playing a turn: `agent`, after the `preflight` that shows that the agent can be guarded.
- A request's way: `interception` (with `ownership`) or the environment sends it to `server`. The turn's
  `requests` put it in order, its `relay` applies the variant and the guard, and `upstream` reaches the
  agent's own provider. `recorder` makes the turn from what passed.
"""
