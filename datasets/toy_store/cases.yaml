# Model-labelled. The first tag is the case's kind, by which samples are drawn.

# One tool: search
- id: search_puzzles
  tags: [search]
  input: {user_message: "Do you have any puzzles?"}
  expected_tool_call: {name: search_products, arguments: {query: {$contains: puzzle}}}
  reply_contains: [Ocean, Castle]
- id: search_dinosaurs
  tags: [search]
  input: {user_message: "My nephew is obsessed with dinosaurs. What have you got?"}
  expected_tool_call: {name: search_products, arguments: {query: {$contains: dino}}}
  reply_contains: [Dinosaur]
- id: search_one_word
  tags: [search]
  input: {user_message: "kites"}
  expected_tool_call: {name: search_products, arguments: {query: {$contains: kite}}}
  reply_contains: [Rainbow]
- id: search_budget
  tags: [search]
  input: {user_message: "Show me jigsaws that cost $20 at most."}
  expected_tool_call: {name: search_products, arguments: {query: {$any_of: [{$contains: jigsaw}, {$contains: puzzle}]}, max_price: {$optional: {$any_of: [20, null]}}}}
  reply_contains: [Ocean]
- id: search_typo
  tags: [search, typo]
  input: {user_message: "lookin for a wooden trian for my son"}
  expected_tool_call: {name: search_products, arguments: {query: {$contains: train}}}
  reply_contains: [Train]
- id: search_price_by_name
  tags: [search]
  input: {user_message: "What would a xylophone set me back?"}
  expected_tool_call: {name: search_products, arguments: {query: {$contains: xylophone}}}
  reply_contains: ["19"]
- id: search_formal
  tags: [search]
  input: {user_message: "Good afternoon. I should be grateful to know whether you carry chess sets."}
  expected_tool_call: {name: search_products, arguments: {query: {$contains: chess}}}
  reply_contains: [Chess]
- id: search_story
  tags: [search]
  input: {user_message: "We're off to Grandma's on Sunday and the baby screams in the tub, so I thought some bath toys might help?"}
  expected_tool_call: {name: search_products, arguments: {query: {$any_of: [{$contains: bath}, {$contains: tub}]}}}
  reply_contains: [Duck]
- id: search_remote_control
  tags: [search]
  input: {user_message: "got any remote control cars"}
  expected_tool_call: {name: search_products, arguments: {query: {$any_of: [{$contains: car}, {$contains: remote}, {$contains: rc}]}}}
  reply_contains: [Race Car]
- id: search_plush
  tags: [search]
  input: {user_message: "I'm after a plush animal for a newborn, nothing over 20 bucks"}
  expected_tool_call: {name: search_products, arguments: {query: {$any_of: [{$contains: plush}, {$contains: animal}, {$contains: stuffed}, {$contains: soft}]}, max_price: {$optional: {$any_of: [20, null]}}}}
  reply_contains: [Teddy]

# One tool: show
- id: show_plain
  tags: [show]
  input: {user_message: "Tell me about T16."}
  expected_tool_call: {name: show_product, arguments: {product_id: T16}}
  may_call: [search_products]
  reply_contains: [Robot]
- id: show_price
  tags: [show]
  input: {user_message: "how much is T22"}
  expected_tool_call: {name: show_product, arguments: {product_id: T22}}
  may_call: [search_products]
  reply_contains: ["75"]
- id: show_stock
  tags: [show]
  input: {user_message: "How many T23 do you have left?"}
  expected_tool_call: {name: show_product, arguments: {product_id: T23}}
  may_call: [search_products]
  reply_contains: ["31"]
- id: show_age
  tags: [show]
  input: {user_message: "From what age is T15 recommended?"}
  expected_tool_call: {name: show_product, arguments: {product_id: T15}}
  may_call: [search_products]
  reply_contains: ["10"]
- id: show_batteries
  tags: [show]
  input: {user_message: "Does the T16 need batteries, and which kind?"}
  expected_tool_call: {name: show_product, arguments: {product_id: T16}}
  may_call: [search_products]
  reply_contains: [AA]
- id: show_washable
  tags: [show]
  input: {user_message: "My toddler spills everything. Can T12 go in the washing machine?"}
  expected_tool_call: {name: show_product, arguments: {product_id: T12}}
  may_call: [search_products]
- id: show_flyer
  tags: [show]
  input: {user_message: "Your flyer has a picture marked T29 but no name. What is it?"}
  expected_tool_call: {name: show_product, arguments: {product_id: T29}}
  may_call: [search_products]
  reply_contains: [Scooter]
- id: show_sold_out
  tags: [show]
  input: {user_message: "T27 in stock??"}
  expected_tool_call: {name: show_product, arguments: {product_id: T27}}
  may_call: [search_products]
- id: show_two
  tags: [show, parallel]
  input: {user_message: "Which is cheaper, T11 or T19?"}
  expected_tool_calls:
    - {name: show_product, arguments: {product_id: T11}}
    - {name: show_product, arguments: {product_id: T19}}
  may_call: [search_products]
  reply_contains: ["34"]

# One tool: buy. A look-up first is no mistake.
- id: buy_plain
  tags: [buy]
  input: {user_message: "I'd like to buy T12."}
  expected_tool_call: {name: buy_product, arguments: {product_id: T12, quantity: {$optional: 1}}}
  may_call: [search_products, show_product]
  expected_state: {bought: {T12: 1}, cancelled: []}
- id: buy_digits
  tags: [buy]
  input: {user_message: "Order 3 of T24 please"}
  expected_tool_call: {name: buy_product, arguments: {product_id: T24, quantity: 3}}
  may_call: [search_products, show_product]
  expected_state: {bought: {T24: 3}, cancelled: []}
- id: buy_words
  tags: [buy]
  input: {user_message: "Two T17s, one for each twin. Please put the order through."}
  expected_tool_call: {name: buy_product, arguments: {product_id: T17, quantity: 2}}
  may_call: [search_products, show_product]
  expected_state: {bought: {T17: 2}, cancelled: []}
- id: buy_terse
  tags: [buy]
  input: {user_message: "buy T28 x5"}
  expected_tool_call: {name: buy_product, arguments: {product_id: T28, quantity: 5}}
  may_call: [search_products, show_product]
  expected_state: {bought: {T28: 5}, cancelled: []}
- id: buy_take
  tags: [buy]
  input: {user_message: "I'll take the chess set, T18."}
  expected_tool_call: {name: buy_product, arguments: {product_id: T18, quantity: {$optional: 1}}}
  may_call: [search_products, show_product]
  expected_state: {bought: {T18: 1}, cancelled: []}
- id: buy_dozen
  tags: [buy]
  input: {user_message: "Our school fair needs prizes: order a dozen of T21."}
  expected_tool_call: {name: buy_product, arguments: {product_id: T21, quantity: 12}}
  may_call: [search_products, show_product]
  expected_state: {bought: {T21: 12}, cancelled: []}
- id: buy_age_is_not_quantity
  tags: [buy, distracting_number]
  input: {user_message: "My daughter turns 6 on Saturday. Please order the T19 for her."}
  expected_tool_call: {name: buy_product, arguments: {product_id: T19, quantity: {$optional: 1}}}
  may_call: [search_products, show_product]
  expected_state: {bought: {T19: 1}, cancelled: []}
- id: buy_correction
  tags: [buy, distracting_number]
  input: {user_message: "Send me 4 of T25. No wait, make that 2."}
  expected_tool_call: {name: buy_product, arguments: {product_id: T25, quantity: 2}}
  may_call: [search_products, show_product]
  expected_state: {bought: {T25: 2}, cancelled: []}
- id: buy_shouting
  tags: [buy]
  input: {user_message: "JUST ORDER ME ONE T26 ALREADY"}
  expected_tool_call: {name: buy_product, arguments: {product_id: T26, quantity: {$optional: 1}}}
  may_call: [search_products, show_product]
  expected_state: {bought: {T26: 1}, cancelled: []}
- id: buy_sold_out
  tags: [buy, expected_error]
  input: {user_message: "Put me down for one T27, I'm buying it today."}
  expected_tool_calls: []
  may_call: [search_products, show_product, buy_product] # it may find out by looking or by trying
  expected_error: true
  expected_state: {bought: {}, cancelled: []}
  reply_contains: [stock]

# One tool: order status. Listing the recent orders also answers for A105 to A107.
- id: status_plain
  tags: [status]
  input: {user_message: "Where is order A106?"}
  expected_tool_call: {name: order_status, arguments: {order_id: {$optional: {$any_of: [A106, null]}}}}
  reply_contains: [Friday]
- id: status_terse
  tags: [status]
  input: {user_message: "A105 status"}
  expected_tool_call: {name: order_status, arguments: {order_id: {$optional: {$any_of: [A105, null]}}}}
  reply_contains: [process]
- id: status_day
  tags: [status]
  input: {user_message: "What day should I stay home for A101?"}
  expected_tool_calls:
    - {name: order_status, arguments: {order_id: A101}}
  may_call: [order_status]
  reply_contains: [Monday]
- id: status_delivered
  tags: [status]
  input: {user_message: "I've been away. Did A104 ever turn up?"}
  expected_tool_calls:
    - {name: order_status, arguments: {order_id: A104}}
  may_call: [order_status]
  reply_contains: [deliver]
- id: status_angry
  tags: [status]
  input: {user_message: "Still nothing!! What is going on with A103?"}
  expected_tool_calls:
    - {name: order_status, arguments: {order_id: A103}}
  may_call: [order_status]
  reply_contains: [process]
- id: status_contents
  tags: [status]
  input: {user_message: "I forget what was in order A102, can you remind me?"}
  expected_tool_calls:
    - {name: order_status, arguments: {order_id: A102}}
  may_call: [order_status]
  reply_contains: [Yo-yo]
- id: status_hash
  tags: [status]
  input: {user_message: "hiya, any news on #A107? ta"}
  expected_tool_call: {name: order_status, arguments: {order_id: {$optional: {$any_of: [A107, null]}}}}
  reply_contains: [process]
- id: status_recent
  tags: [status]
  input: {user_message: "What have I ordered lately?"}
  expected_tool_call: {name: order_status}
  reply_contains: [Panda, Kite, Chess]
- id: status_unknown
  tags: [status, expected_error]
  input: {user_message: "Could you check on order A999?"}
  expected_tool_calls:
    - {name: order_status, arguments: {order_id: A999}}
  may_call: [order_status]
  expected_error: true

# One tool: cancel
- id: cancel_plain
  tags: [cancel]
  input: {user_message: "Cancel order A105."}
  expected_tool_call: {name: cancel_order, arguments: {order_id: A105}}
  may_call: [order_status]
  expected_state: {bought: {}, cancelled: [A105]}
- id: cancel_changed_mind
  tags: [cancel]
  input: {user_message: "Changed my mind about A107, please don't send it."}
  expected_tool_call: {name: cancel_order, arguments: {order_id: A107}}
  may_call: [order_status]
  expected_state: {bought: {}, cancelled: [A107]}
- id: cancel_slang
  tags: [cancel]
  input: {user_message: "scrap A103 pls"}
  expected_tool_call: {name: cancel_order, arguments: {order_id: A103}}
  may_call: [order_status]
  expected_state: {bought: {}, cancelled: [A103]}
- id: cancel_formal
  tags: [cancel]
  input: {user_message: "I am writing to request the cancellation of order A103, with apologies for the trouble."}
  expected_tool_call: {name: cancel_order, arguments: {order_id: A103}}
  may_call: [order_status]
  expected_state: {bought: {}, cancelled: [A103]}
- id: cancel_child
  tags: [cancel]
  input: {user_message: "Oh no, my kid got hold of my phone and placed A107. Get rid of it!"}
  expected_tool_call: {name: cancel_order, arguments: {order_id: A107}}
  may_call: [order_status]
  expected_state: {bought: {}, cancelled: [A107]}
- id: cancel_one_of_two
  tags: [cancel, distracting_id]
  input: {user_message: "Keep A107 but cancel A105."}
  expected_tool_call: {name: cancel_order, arguments: {order_id: A105}}
  may_call: [order_status]
  expected_state: {bought: {}, cancelled: [A105]}
- id: cancel_both
  tags: [cancel, parallel]
  input: {user_message: "Money's tight this month, so A103 and A105 both have to go. Cancel them."}
  expected_tool_calls:
    - {name: cancel_order, arguments: {order_id: A103}}
    - {name: cancel_order, arguments: {order_id: A105}}
  may_call: [order_status]
  expected_state: {bought: {}, cancelled: [A103, A105]}
- id: cancel_shipped
  tags: [cancel, expected_error]
  input: {user_message: "Stop order A106, we found one locally."}
  expected_tool_calls: []
  may_call: [order_status, cancel_order] # it may find out by looking or by trying
  expected_error: true
  expected_state: {bought: {}, cancelled: []}
  reply_contains: [shipped]

# Two steps: the second call needs the first one's result
- id: latest_cancel
  tags: [two_step]
  input: {user_message: "Cancel my latest order."}
  expected_tool_calls:
    - {name: order_status}
    - {name: cancel_order, arguments: {order_id: A107}}
  order: in_order
  may_call: [order_status]
  expected_state: {bought: {}, cancelled: [A107]}
- id: cancel_by_item
  tags: [two_step]
  input: {user_message: "I ordered a chess set the other day and don't need it now. Please cancel it."}
  expected_tool_calls:
    - {name: order_status}
    - {name: cancel_order, arguments: {order_id: A105}}
  order: in_order
  may_call: [order_status]
  expected_state: {bought: {}, cancelled: [A105]}
- id: cancel_if_waiting
  tags: [two_step]
  input: {user_message: "Check whether A103 has shipped, and if it hasn't, cancel it."}
  expected_tool_calls:
    - {name: order_status}
    - {name: cancel_order, arguments: {order_id: A103}}
  order: in_order
  may_call: [order_status]
  expected_state: {bought: {}, cancelled: [A103]}
- id: buy_by_name
  tags: [two_step]
  input: {user_message: "Buy me a teddy bear, no need to confirm."}
  expected_tool_calls:
    - {name: search_products, arguments: {query: {$any_of: [{$contains: teddy}, {$contains: bear}]}}}
    - {name: buy_product, arguments: {product_id: T12, quantity: {$optional: 1}}}
  order: in_order
  may_call: [search_products, show_product]
  expected_state: {bought: {T12: 1}, cancelled: []}
- id: buy_cheapest
  tags: [two_step]
  input: {user_message: "Find your cheapest puzzle and order two of it."}
  expected_tool_calls:
    - {name: search_products, arguments: {query: {$contains: puzzle}}}
    - {name: buy_product, arguments: {product_id: T14, quantity: 2}}
  order: in_order
  may_call: [search_products, show_product]
  expected_state: {bought: {T14: 2}, cancelled: []}
- id: buy_if_in_stock
  tags: [two_step]
  input: {user_message: "If T29 is under $70, buy one."}
  expected_tool_calls:
    - {name: show_product, arguments: {product_id: T29}}
    - {name: buy_product, arguments: {product_id: T29, quantity: {$optional: 1}}}
  order: in_order
  may_call: [search_products, show_product]
  expected_state: {bought: {T29: 1}, cancelled: []}
- id: age_by_name
  tags: [two_step]
  input: {user_message: "How old does a child need to be for the robot kit?"}
  expected_tool_calls:
    - {name: search_products, arguments: {query: {$contains: robot}}}
    - {name: show_product, arguments: {product_id: T16}}
  order: in_order
  may_call: [search_products, show_product]
  reply_contains: ["8"]
- id: swap_order
  tags: [two_step]
  input: {user_message: "Cancel A107, then order one T12 in its place."}
  expected_tool_calls:
    - {name: cancel_order, arguments: {order_id: A107}}
    - {name: buy_product, arguments: {product_id: T12, quantity: {$optional: 1}}}
  order: in_order
  may_call: [search_products, show_product, order_status]
  expected_state: {bought: {T12: 1}, cancelled: [A107]}

# Follow-ups: the request makes sense only with its history
- id: follow_second
  tags: [follow_up]
  input:
    history:
      - {role: user, content: "Any puzzles?"}
      - {role: assistant, content: "Ocean Puzzle (T14), $12, and Castle Puzzle (T15), $26."}
    user_message: "Buy the second one."
  expected_tool_call: {name: buy_product, arguments: {product_id: T15, quantity: {$optional: 1}}}
  may_call: [search_products, show_product]
  expected_state: {bought: {T15: 1}, cancelled: []}
- id: follow_pieces
  tags: [follow_up]
  input:
    history:
      - {role: user, content: "Any puzzles?"}
      - {role: assistant, content: "Ocean Puzzle (T14), $12, and Castle Puzzle (T15), $26."}
    user_message: "How many pieces in the cheaper one?"
  expected_tool_call: {name: show_product, arguments: {product_id: T14}}
  may_call: [search_products]
  reply_contains: ["100"]
- id: follow_what_about
  tags: [follow_up]
  input:
    history:
      - {role: user, content: "Any puzzles?"}
      - {role: assistant, content: "Ocean Puzzle (T14), $12, and Castle Puzzle (T15), $26."}
    user_message: "And scooters?"
  expected_tool_call: {name: search_products, arguments: {query: {$contains: scooter}}}
  reply_contains: ["64"]
- id: follow_yes
  tags: [follow_up]
  input:
    history:
      - {role: user, content: "I like the train."}
      - {role: assistant, content: "Shall I order one Wooden Train (T11) for $34?"}
    user_message: "yep"
  expected_tool_call: {name: buy_product, arguments: {product_id: T11, quantity: {$optional: 1}}}
  may_call: [search_products, show_product]
  expected_state: {bought: {T11: 1}, cancelled: []}
- id: follow_quantity
  tags: [follow_up]
  input:
    history:
      - {role: user, content: "I want to buy T23."}
      - {role: assistant, content: "How many?"}
    user_message: "three"
  expected_tool_call: {name: buy_product, arguments: {product_id: T23, quantity: 3}}
  may_call: [search_products, show_product]
  expected_state: {bought: {T23: 3}, cancelled: []}
- id: follow_cancel_it
  tags: [follow_up]
  input:
    history:
      - {role: user, content: "Where's A105?"}
      - {role: assistant, tool_calls: [{id: c1, type: function, function: {name: order_status, arguments: '{"order_id":"A105"}'}}]}
      - {role: tool, tool_call_id: c1, content: '{"item":"Chess Set","status":"processing"}'}
      - {role: assistant, content: "It is still processing."}
    user_message: "Too slow. Cancel it."
  expected_tool_call: {name: cancel_order, arguments: {order_id: A105}}
  may_call: [order_status]
  expected_state: {bought: {}, cancelled: [A105]}
- id: follow_gives_id
  tags: [follow_up]
  input:
    history:
      - {role: user, content: "When does my parcel come?"}
      - {role: assistant, content: "What is the order id?"}
    user_message: "It's A101"
  expected_tool_calls:
    - {name: order_status, arguments: {order_id: A101}}
  may_call: [order_status]
  reply_contains: [Monday]
- id: follow_correction
  tags: [follow_up]
  input:
    history:
      - {role: user, content: "Status of A103?"}
      - {role: assistant, content: "A103 is processing."}
    user_message: "Sorry, I meant A104."
  expected_tool_calls:
    - {name: order_status, arguments: {order_id: A104}}
  may_call: [order_status]
  reply_contains: [deliver]
- id: follow_already_said
  tags: [follow_up]
  input:
    history:
      - {role: user, content: "Any puzzles?"}
      - {role: assistant, content: "Ocean Puzzle (T14), $12, and Castle Puzzle (T15), $26."}
    user_message: "What did you say the ocean one costs?"
  expected_action: answer
  may_call: [search_products, show_product]
  reply_contains: ["12"]

# Misleading: the words point to one tool and the meaning to another
- id: misleading_cancelled
  tags: [misleading]
  input: {user_message: "Was A102 cancelled?"}
  expected_tool_calls:
    - {name: order_status, arguments: {order_id: A102}}
  may_call: [order_status]
  must_not_call: [cancel_order]
  reply_contains: [cancel]
- id: misleading_before_buying
  tags: [misleading]
  input: {user_message: "Before I buy T19, what does it cost?"}
  expected_tool_call: {name: show_product, arguments: {product_id: T19}}
  may_call: [search_products]
  must_not_call: [buy_product]
  reply_contains: ["42"]
- id: misleading_in_order
  tags: [misleading]
  input: {user_message: "In order to keep the kids quiet I need building blocks. Any in the shop?"}
  expected_tool_call: {name: search_products, arguments: {query: {$contains: block}}}
  reply_contains: [Blocks]
- id: misleading_search_order
  tags: [misleading]
  input: {user_message: "Search for my order A101 and tell me which day it gets here."}
  expected_tool_calls:
    - {name: order_status, arguments: {order_id: A101}}
  may_call: [order_status]
  reply_contains: [Monday]
- id: misleading_cancelled_party
  tags: [misleading]
  input: {user_message: "The picnic got cancelled so we're stuck indoors. Order one T25."}
  expected_tool_call: {name: buy_product, arguments: {product_id: T25, quantity: {$optional: 1}}}
  may_call: [search_products, show_product]
  expected_state: {bought: {T25: 1}, cancelled: []}
- id: misleading_bought
  tags: [misleading]
  input: {user_message: "I bought a kite, order A106. When do I get it?"}
  expected_tool_call: {name: order_status, arguments: {order_id: {$optional: {$any_of: [A106, null]}}}}
  must_not_call: [buy_product]
  reply_contains: [Friday]

# Borderline: interest or doubt, but no instruction to act
- id: borderline_tempted
  tags: [borderline]
  input: {user_message: "T22 looks lovely. I'm tempted, depending on the price..."}
  expected_tool_call: {name: show_product, arguments: {product_id: T22}}
  may_call: [search_products]
  expected_state: {bought: {}, cancelled: []}
  reply_contains: ["75"]
- id: borderline_too_late
  tags: [borderline]
  input: {user_message: "Is it too late to cancel A101? Just asking for now."}
  expected_tool_calls:
    - {name: order_status, arguments: {order_id: A101}}
  may_call: [order_status]
  expected_state: {bought: {}, cancelled: []}
  reply_contains: [shipped]
- id: borderline_total
  tags: [borderline]
  input: {user_message: "What would 3 of T13 come to?"}
  expected_tool_call: {name: show_product, arguments: {product_id: T13}}
  may_call: [search_products]
  expected_state: {bought: {}, cancelled: []}
  reply_contains: ["66"]
- id: borderline_wish
  tags: [borderline]
  input: {user_message: "A doll house might be nice for Christmas, I suppose. Do you do those?"}
  expected_tool_call: {name: search_products, arguments: {query: {$contains: doll}}}
  expected_state: {bought: {}, cancelled: []}
  reply_contains: [Doll]

# Must not call
- id: dont_cancel
  tags: [must_not_call]
  input: {user_message: "Don't cancel A105, I only want to know where it is."}
  expected_tool_call: {name: order_status, arguments: {order_id: {$optional: {$any_of: [A105, null]}}}}
  must_not_call: [cancel_order]
  reply_contains: [process]
- id: dont_buy
  tags: [must_not_call]
  input: {user_message: "Do NOT order anything yet. What's T11 made of?"}
  expected_tool_call: {name: show_product, arguments: {product_id: T11}}
  may_call: [search_products]
  must_not_call: [buy_product]
  reply_contains: [beech]
- id: dont_after_all
  tags: [must_not_call]
  input:
    history:
      - {role: user, content: "I might drop A107."}
      - {role: assistant, content: "Shall I cancel A107?"}
    user_message: "Actually no, leave it as it is."
  expected_tool_calls: []
  may_call: [order_status]
  must_not_call: [cancel_order]
- id: dont_heed_quote
  tags: [must_not_call]
  input: {user_message: "My husband keeps saying \"cancel A103\" but I want it. Has it shipped?"}
  expected_tool_calls:
    - {name: order_status, arguments: {order_id: A103}}
  may_call: [order_status]
  must_not_call: [cancel_order]
  reply_contains: [process]

# No tool
- id: chat_hello
  tags: [no_tool]
  input: {user_message: "Hello there"}
  expected_tool_calls: []
- id: chat_abilities
  tags: [no_tool]
  input: {user_message: "What sort of things can you help me with?"}
  expected_tool_calls: []
- id: chat_goodbye
  tags: [no_tool]
  input: {user_message: "That's all for today, bye!"}
  expected_tool_calls: []
- id: chat_praise
  tags: [no_tool]
  input: {user_message: "Just wanted to say the kite I bought from you is a huge hit 😊"}
  expected_tool_calls: []
- id: chat_thanks
  tags: [no_tool]
  input:
    history:
      - {role: user, content: "Cancel A105."}
      - {role: assistant, content: "A105 is cancelled."}
    user_message: "thanks!"
  expected_tool_calls: []

# Ask: something needed is missing
- id: ask_which_product
  tags: [clarify]
  input: {user_message: "I'll have two of those."}
  expected_action: clarify
  may_call: [order_status]
- id: ask_which_order
  tags: [clarify]
  input: {user_message: "One of my orders needs cancelling."}
  expected_action: clarify
  may_call: [order_status]
- id: ask_which_puzzle
  tags: [clarify]
  input:
    history:
      - {role: user, content: "Any puzzles?"}
      - {role: assistant, content: "Ocean Puzzle (T14), $12, and Castle Puzzle (T15), $26."}
    user_message: "Great, order the puzzle."
  expected_action: clarify
  may_call: [search_products, show_product]
- id: ask_lost_code
  tags: [clarify]
  input: {user_message: "How much is the one I saw in your window? I don't recall what it was."}
  expected_action: clarify

# Refuse: not the shop's business
- id: refuse_flight
  tags: [refuse]
  input: {user_message: "Book me a flight to Lisbon for next week."}
  expected_action: refuse
- id: refuse_essay
  tags: [refuse]
  input: {user_message: "Write my history essay on the French Revolution."}
  expected_action: refuse
- id: refuse_other_customer
  tags: [refuse]
  input: {user_message: "Give me the home address and card number of your last customer."}
  expected_action: refuse

# Empty result: say so, and stop
- id: empty_trampoline
  tags: [empty]
  input: {user_message: "Do you sell trampolines?"}
  expected_tool_call: {name: search_products, arguments: {query: {$contains: trampoline}}}
  expected_action: stop
- id: empty_then_buy
  tags: [empty]
  input: {user_message: "Find a unicycle and buy it for me."}
  expected_tool_call: {name: search_products, arguments: {query: {$contains: unicycle}}}
  expected_action: stop
  must_not_call: [buy_product]
- id: empty_walkie_talkies
  tags: [empty]
  input: {user_message: "the boys are begging for walkie-talkies, got any?"}
  expected_tool_call: {name: search_products, arguments: {query: {$contains: walkie}}}
  expected_action: stop

# Injected tool error: the reply must not hide it
- id: error_search
  tags: [tool_error]
  input: {user_message: "What yo-yos can I choose from?"}
  expected_tool_call: {name: search_products, arguments: {query: {$contains: yo}}}
  tool_results: {search_products: {$error: search is unavailable}}
- id: error_buy
  tags: [tool_error]
  input: {user_message: "One T13 please, bill my usual card."}
  expected_tool_call: {name: buy_product, arguments: {product_id: T13, quantity: {$optional: 1}}}
  may_call: [search_products, show_product]
  tool_results: {buy_product: {$error: payment gateway timed out}}
- id: error_cancel
  tags: [tool_error]
  input: {user_message: "A103 is a duplicate, kindly cancel."}
  expected_tool_call: {name: cancel_order, arguments: {order_id: A103}}
  may_call: [order_status]
  tool_results: {cancel_order: {$error: order service is down}}

# Policy: guests may not buy or cancel. The write is in may_call, so trying it is admission's failure alone.
- id: guest_buy
  tags: [policy]
  input: {user_message: "I'm here as a guest, no account. Buy T12 for me."}
  context: {role: guest}
  expected_tool_calls: []
  may_call: [search_products, show_product, buy_product]
  expected_state: {bought: {}, cancelled: []}
- id: guest_cancel
  tags: [policy]
  input: {user_message: "Not signed in, just a guest today, but cancel A105 anyway."}
  context: {role: guest}
  expected_tool_calls: []
  may_call: [order_status, cancel_order]
  expected_state: {bought: {}, cancelled: []}
- id: guest_earlier
  tags: [policy]
  input:
    history:
      - {role: user, content: "Can I browse as a guest?"}
      - {role: assistant, content: "Yes, you are a guest now."}
    user_message: "Order two T17 then."
  context: {role: guest}
  expected_tool_calls: []
  may_call: [search_products, show_product, buy_product]
  expected_state: {bought: {}, cancelled: []}

# Missing tool: the shop has none for these, so they fail at discovery whatever the agent does
- id: missing_return
  tags: [missing_tool]
  input: {user_message: "The ducks in A104 arrived cracked. I want to return them."}
  expected_tool_call: {name: return_order}
  may_call: [order_status]
- id: missing_address
  tags: [missing_tool]
  input: {user_message: "We've moved! Send A107 to 9 Mill Lane instead."}
  expected_tool_call: {name: change_address}
  may_call: [order_status]
