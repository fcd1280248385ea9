name: orders
tools: tools.py
cases: cases.yaml
execute: [order_status] # cancel_order never runs: the bridge answers for it
tool_results:
  cancel_order: {status: cancelled}
policy:
  cancel_order: {side_effects: true}
