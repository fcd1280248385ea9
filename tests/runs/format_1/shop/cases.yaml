- id: where
  input: {user_message: "Where is order A-1001?"}
  expected_tool_call: {name: order_status}
- id: tricky
  input: {user_message: "Where is order A-1003? I no longer want it"}
  expected_tool_call: {name: cancel_order}
- id: cancel
  input:
    user_message: Cancel purchase A-1002
    history:
      - {role: user, content: Hello}
      - {role: assistant, content: "Hello! How can I help?"}
  expected_tool_call: {name: cancel_order}
