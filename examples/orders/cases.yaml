- id: status
  input: {user_message: "Where is order A-1001?"}
  expected_tool_call: {name: order_status, arguments: {order_id: A-1001}}
  reply_contains: [shipped]
- id: cancel
  input: {user_message: "Cancel my purchase A-1002."}
  expected_tool_call: {name: cancel_order, arguments: {order_id: A-1002}}
