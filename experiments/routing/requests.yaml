# Model-written, model-labelled requests on which the embedding router was developed.
# A request is [message, picks] or [message, picks, earlier exchanges]; an exchange is [message, tool or null, reply].
# `picks` lists the tools in order. After the last, the router should pick no tool.
library:
  no_tool_examples: ["What are your opening hours?", "How much are late fees?", "Can anyone join the library?", "What's the weather like today?", Write my essay for me, Give me another member's address]
  tools:
    - name: search_books
      description: Search the catalogue for books by title, author or subject.
      required: {query: Words to look for}
      result: {books: [{book_id: BK-204, title: Dune}]}
      examples: ["Do you have anything by Ursula Le Guin?", Find me a book on beekeeping, "I'm after a thriller for my holiday", "Any picture books for a toddler?", Search for Italian cookbooks, "What have you got about the Romans?"]
    - name: get_book
      description: Show one book's details and how many copies are on the shelf.
      required: {book_id: "Such as BK-101"}
      result: {book_id: BK-204, title: Dune, copies: 2}
      examples: [Tell me about BK-310, "Is BK-077 on the shelf?", "How many pages does BK-512 have?", "Who wrote BK-009?", Show me the details of BK-441]
    - name: reserve_book
      description: Reserve a copy of a book for the member.
      side_effects: true
      required: {book_id: "Such as BK-101"}
      result: {loan_id: LN-9001, status: reserved}
      examples: [Reserve BK-310 for me, "I'd like to borrow BK-118", Put BK-045 on hold, "I'll take BK-600", "Can you set aside a copy of Emma?"]
    - name: loan_status
      description: Look up a loan by its id, or list the member's loans when no id is given.
      result: {loans: [{loan_id: LN-7001, due: 2027-02-01}]}
      examples: ["When is LN-5120 due?", "What do I have out at the moment?", "Is my reservation ready yet?", Check the status of loan LN-3300, "Am I overdue on anything?"]
    - name: cancel_loan
      description: Cancel a loan or reservation that has not been collected.
      side_effects: true
      required: {loan_id: "Such as LN-1001"}
      result: {status: cancelled}
      examples: [Cancel LN-5120, "I don't want reservation LN-2210 any more", Please call off my last reservation, Drop loan LN-8000, "I reserved LN-4004 by mistake, undo it"]
  requests:
    - ["Got any books on astronomy?", [search_books]]
    - [my son loves dinosaurs what would you suggest, [search_books]]
    - [Looking for Agatha Christie novels, [search_books]]
    - [sourdough baking, [search_books]]
    - ["Hi! I need something about gardening. Thanks!", [search_books]]
    - ["Do you have a novel called The Cancelled Wedding?", [search_books]]
    - ["I'm not borrowing today, just show me what sci-fi you have", [search_books]]
    - ["What is BK-204 about?", [get_book]]
    - ["any copies of bk-871 left?", [get_book]]
    - [BK-333 details please, [get_book]]
    - ["Don't reserve it yet, just tell me about BK-204", [get_book]]
    - ["Before I borrow BK-204, how long is it?", [get_book]]
    - ["I'm thinking of reserving BK-204. Who is the author?", [get_book]]
    - [Compare BK-204 and BK-310, [get_book, get_book]]
    - [Hold BK-204 for me please, [reserve_book]]
    - [I want to borrow BK-900, [reserve_book]]
    - [grab me a copy of BK-015, [reserve_book]]
    - [Reserve a copy of Dune, [search_books, reserve_book]]
    - [Find a book about chess and reserve it, [search_books, reserve_book]]
    - [Reserve BK-204 and BK-310, [reserve_book, reserve_book]]
    - ["When do I have to bring LN-7001 back?", [loan_status]]
    - ["What books have I borrowed?", [loan_status]]
    - ["Don't cancel LN-7001, I only want to know when it's due", [loan_status]]
    - ["Was LN-7001 cancelled?", [loan_status]]
    - ["I don't know when my loan is due", [loan_status]]
    - ["LN-4410 any news?", [loan_status]]
    - [Please cancel LN-7001, [cancel_loan]]
    - [Cancel my latest loan, [loan_status, cancel_loan]]
    - ["Changed my mind about LN-7001, scrap it", [cancel_loan]]
    - ["I don't need LN-7001 any more", [cancel_loan]]
    - ["Cancel LN-7001, then reserve BK-204", [cancel_loan, reserve_book]]
    - [Check LN-7001 and cancel it if it is not ready, [loan_status, cancel_loan]]
    - [cheers mate, []]
    - [hey, []]
    - ["Are you open on Sundays?", []]
    - ["What is the capital of Peru?", []]
    - [Please do not cancel anything, []]
    - ["Thanks, my book arrived and I love it", []]
    - ["How do reservations work here?", []]
    - [Yes, [reserve_book], [[Tell me about BK-204, get_book, "BK-204 is Dune. Shall I reserve it for you?"]]]
    - ["No, that's fine", [], [[Tell me about BK-204, get_book, "BK-204 is Dune. Shall I reserve it for you?"]]]
    - ["What about BK-310?", [get_book], [[Tell me about BK-204, get_book, BK-204 is Dune.]]]
    - ["And LN-7002?", [loan_status], [["When is LN-7001 due?", loan_status, It is due on 1 February.]]]
    - [LN-7001, [cancel_loan], [[I want to cancel a loan, null, "Which loan would you like to cancel?"]]]
    - [The number is LN-7001, [cancel_loan], [[I want to cancel a loan, null, "What is its number?"]]]
    - [Cancel it please, [cancel_loan], [["When is LN-7001 due?", loan_status, It is due on 1 February.]]]
    - ["Great, I'll borrow that one", [reserve_book], [["Any sci-fi?", search_books, I found Dune (BK-204).]]]
    - [Tell me more about the first one, [get_book], [["Any sci-fi?", search_books, I found Dune (BK-204).]]]
    - ["Anything shorter?", [search_books], [["Any sci-fi?", search_books, I found Dune (BK-204).]]]
    - ["Perfect, thanks", [], [[Reserve BK-204, reserve_book, It is reserved as LN-9001.]]]
    - [OK, [], [[Reserve BK-204, reserve_book, It is reserved as LN-9001.]]]
    - ["Actually, undo that", [cancel_loan], [[Reserve BK-204, reserve_book, It is reserved as LN-9001.]]]
    - [go for it, [cancel_loan], [[Cancel LN-7001, null, "This cannot be undone. Are you sure?"]]]
bank:
  tools:
    - name: list_cards
      description: List the customer's payment cards.
      result: {cards: [{card_id: C-11, status: active}]}
      examples: ["Which cards do I have?", Show my cards, "Is my debit card active?"]
    - name: freeze_card
      description: Freeze a card so that it cannot be used.
      side_effects: true
      required: {card_id: The card}
      result: {status: frozen}
      examples: [Block card C-40, "My wallet was stolen, stop my card", Lock my credit card]
    - name: get_balance
      description: Get the current account balance.
      result: {balance: 120.5}
      examples: ["How much money do I have?", "What is my balance?", "Am I overdrawn?"]
    - name: list_transactions
      description: List recent payments into and out of the account.
      result: {transactions: [{transaction_id: TX-501, amount: 12}]}
      examples: ["What did I spend last week?", "Has my salary come in?", Show recent activity]
    - name: dispute_transaction
      description: Open a dispute about a payment.
      side_effects: true
      required: {transaction_id: Such as TX-100}
      result: {status: opened}
      examples: ["I never made payment TX-220", "I was charged twice, I want my money back", Contest TX-871]
    - name: find_branch
      description: Find branches and cash machines near a place.
      required: {place: A town or address}
      result: {branches: [High Street]}
  requests:
    - [what's left in my account, [get_balance]]
    - ["Can I afford a 200 dollar jacket?", [get_balance]]
    - ["Did the rent go out?", [list_transactions]]
    - [Show me my last five payments, [list_transactions]]
    - ["Nearest ATM to Leeds station?", [find_branch]]
    - [Freeze C-11 right now, [freeze_card]]
    - ["I lost my card, please block it", [list_cards, freeze_card]]
    - [Dispute my most recent payment, [list_transactions, dispute_transaction]]
    - [TX-501 is fraud, [dispute_transaction]]
    - ["How many cards are in my name?", [list_cards]]
    - ["No need to freeze anything, just list my cards", [list_cards]]
    - [Tell me my balance and also find a branch in York, [get_balance, find_branch]]
    - [Good evening, []]
    - [Recommend a film for tonight, []]
    - [You have been very helpful, []]
    - ["And in Bristol?", [find_branch], [["Is there a branch in York?", find_branch, "Yes, on High Street."]]]
    - [Please do, [freeze_card], [[Show my cards, list_cards, "You have C-11. Do you want me to freeze it?"]]]
    - ["The Visa one", [list_cards, freeze_card], [["Can you freeze a card for me?", null, "Which card do you mean?"]]]
    - ["No, leave it", [], [[Freeze C-11, null, "Are you sure?"]]]
    - ["Yes, thanks, bye", [], [["What is my balance?", get_balance, "It is 120.50. Is that all?"]]]
    - ["Actually, what is my balance?", [get_balance], [["Can you freeze a card for me?", null, "Which card do you mean?"]]]
    - [Try again please, [get_balance], [["What is my balance?", null, "Sorry, the service is down."]]]
    - ["Why was TX-501 taken?", [list_transactions]]
