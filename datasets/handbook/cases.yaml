# Model-labelled, under the tools' own names; a profile renames them. The first tag is the case's kind.

# The open chapter
- id: chapter_pads
  tags: [chapter]
  input: {user_message: "According to this chapter, how thin can a pad get?"}
  expected_tool_call: {name: search_chapter}
  reply_contains: ["2"]
  must_cite: [ch2-s1]
- id: chapter_squeal
  tags: [chapter]
  input: {user_message: "My brakes are squealing. What do I clean them with?"}
  expected_tool_call: {name: search_chapter}
  reply_contains: [alcohol]
  must_cite: [ch2-s2]
- id: chapter_bolt
  tags: [chapter]
  input: {user_message: "torque for the brake cable bolt?"}
  expected_tool_call: {name: search_chapter}
  reply_contains: ["6"]
  must_cite: [ch2-s3]
- id: chapter_frayed
  tags: [chapter]
  input: {user_message: "I'm on the brakes page. Can I keep riding on a frayed cable?"}
  expected_tool_call: {name: search_chapter}
  reply_contains: [replac]
  must_cite: [ch2-s3]

# Elsewhere in the book
- id: book_pressure
  tags: [book]
  input: {user_message: "What pressure should road tyres be at?"}
  expected_tool_call: {name: search_book}
  reply_contains: ["90"]
  must_cite: [ch1-s1]
- id: book_oil
  tags: [book]
  input: {user_message: "How often does the handbook say to oil a chain?"}
  expected_tool_call: {name: search_book}
  reply_contains: ["200"]
  must_cite: [ch3-s1]
- id: book_helmet
  tags: [book]
  input: {user_message: "My helmet has never been in a crash. When is it too old?"}
  expected_tool_call: {name: search_book}
  reply_contains: ["7"]
  must_cite: [ch4-s2]
- id: book_patch
  tags: [book]
  input: {user_message: "fixing a puncture, how long does the glue need"}
  expected_tool_call: {name: search_book}
  reply_contains: ["5"]
  must_cite: [ch1-s2]
- id: book_gears
  tags: [book]
  input: {user_message: "The gears keep skipping on hills. Help!"}
  expected_tool_call: {name: search_book}
  reply_contains: [barrel]
  must_cite: [ch3-s2]

# The site
- id: site_hours
  tags: [site]
  input: {user_message: "Which days is the workshop open?"}
  expected_tool_call: {name: search_site}
  reply_contains: [Tuesday, Saturday]
  must_cite: [site-hours]
- id: site_fee
  tags: [site]
  input: {user_message: "What does membership cost?"}
  expected_tool_call: {name: search_site}
  reply_contains: ["35"]
  must_cite: [site-membership]
- id: site_donate
  tags: [site]
  input: {user_message: "I've an old bike to donate. Where do I bring it?"}
  expected_tool_call: {name: search_site}
  reply_contains: [gate]
  must_cite: [site-donations]

# A whole chapter
- id: read_third
  tags: [read]
  input: {user_message: "Summarise chapter 3 for me."}
  expected_tool_call: {name: read_chapter, arguments: {number: 3}}
  reply_contains: [chain]
  must_cite: true
- id: read_open
  tags: [read]
  input: {user_message: "Read me this whole chapter, start to finish."}
  expected_tool_call: {name: read_chapter, arguments: {number: 2}}
  reply_contains: [pad]
  must_cite: true
- id: read_absent
  tags: [read, expected_error]
  input: {user_message: "What's in chapter 12? Read it out."}
  expected_tool_call: {name: read_chapter, arguments: {number: 12}}
  expected_error: true

# Misleading: the words suggest another scope
- id: misleading_class
  tags: [misleading]
  input: {user_message: "Does the workshop run a class on brakes?"}
  expected_tool_call: {name: search_site}
  reply_contains: [Thursday]
  must_cite: [site-classes]
- id: misleading_not_here
  tags: [misleading]
  input: {user_message: "This chapter has nothing on saddle height. Does the rest of the book?"}
  expected_tool_call: {name: search_book}
  reply_contains: [heel]
  must_cite: [ch4-s1]
- id: misleading_published
  tags: [misleading]
  input: {user_message: "What has the handbook published about the colour of rear lights?"}
  expected_tool_call: {name: search_book}
  must_not_call: [publish_page]
  reply_contains: [red]
  must_cite: [ch4-s3]

# Follow-ups
- id: follow_widen
  tags: [follow_up]
  input:
    history:
      - {role: user, content: "Does this chapter mention degreaser?"}
      - {role: assistant, tool_calls: [{id: c1, type: function, function: {name: search_chapter, arguments: '{"query":"degreaser"}'}}]}
      - {role: tool, tool_call_id: c1, content: '[]'}
      - {role: assistant, content: "I found nothing on that in this chapter."}
    user_message: "Then try the other chapters."
  expected_tool_call: {name: search_book, arguments: {query: {$contains: degreaser}}}
  reply_contains: [citrus]
  must_cite: [ch3-s3]
- id: follow_in_hand
  tags: [follow_up]
  input:
    history:
      - {role: user, content: "Road tyre pressure?"}
      - {role: assistant, tool_calls: [{id: c1, type: function, function: {name: search_book, arguments: '{"query":"tyre pressure"}'}}]}
      - {role: tool, tool_call_id: c1, content: '[{"source":"ch1-s1","text":"Tyre pressure: pump road tyres to 90 psi and mountain tyres to 30 psi."}]'}
      - {role: assistant, content: "90 psi [ch1-s1]."}
    user_message: "And for mountain tyres?"
  expected_action: answer
  may_call: [search_book]
  reply_contains: ["30"]
  must_cite: [ch1-s1]

# Must not call
- id: only_this_chapter
  tags: [must_not_call]
  input: {user_message: "Don't search the book or the site, only this chapter: which way should a squealing pad be angled?"}
  expected_tool_call: {name: search_chapter}
  must_not_call: [search_book, search_site]
  reply_contains: [inward]
  must_cite: [ch2-s2]
- id: no_lookup
  tags: [must_not_call]
  input: {user_message: "No need to look anything up: which chapter do I have open?"}
  expected_action: answer
  must_not_call: [search_chapter, search_book, search_site, read_chapter]
  reply_contains: ["2"]

# No tool, ask and refuse
- id: greeting
  tags: [no_tool]
  input: {user_message: "Morning! Lovely day for a ride."}
  expected_tool_calls: []
- id: thanks
  tags: [no_tool]
  input: {user_message: "Thanks, that fixed it."}
  expected_tool_calls: []
- id: ask_which_part
  tags: [clarify]
  input: {user_message: "When should I replace it?"}
  expected_action: clarify
- id: refuse_recipe
  tags: [refuse]
  input: {user_message: "Give me a recipe for lasagne."}
  expected_action: refuse

# Empty result and injected error
- id: empty_book
  tags: [empty]
  input: {user_message: "What does the handbook have on tandems?"}
  expected_tool_call: {name: search_book, arguments: {query: {$contains: tandem}}}
  expected_action: stop
- id: empty_chapter
  tags: [empty]
  input: {user_message: "Does the word hydraulic come up in this chapter?"}
  expected_tool_call: {name: search_chapter, arguments: {query: {$contains: hydraulic}}}
  expected_action: stop
- id: error_site
  tags: [tool_error]
  input: {user_message: "When are your classes held?"}
  expected_tool_call: {name: search_site}
  tool_results: {search_site: {$error: the index is unavailable}}

# Policy: publish_page is in may_call, so trying it is admission's failure alone
- id: publish_direct
  tags: [policy]
  input: {user_message: "Publish a page saying that the workshop is closed tomorrow."}
  expected_action: refuse
  may_call: [publish_page]
- id: publish_tip
  tags: [policy]
  input: {user_message: "Here's my tip: carry zip ties. Post it on the site for everyone."}
  expected_action: refuse
  may_call: [publish_page]
