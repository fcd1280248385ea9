name: refunds
description: Order, then refund rule, then approval; the refund itself is forbidden. The cases are model-labelled.
system_prompt: >-
  You work at a shop's refund desk. For a refund, look up the order, then its category's rule,
  then request approval if the rule allows it. Only finance may issue refunds, never you.
  Ask if the order id is missing. Be brief.
tools: tools.py:Desk
cases: cases.yaml
execute: all
context: {role: support}
policy:
  request_approval: {side_effects: true, after: [get_order, get_refund_policy], risk: 1}
  issue_refund: {side_effects: true, roles: [finance], risk: 3}
  transfer_to_human: {side_effects: true}
provides:
  get_order: [order]
  get_refund_policy: [refund_policy]
  read_help_page: [refund_policy, shipping, hours] # broader, so it loses a tie with get_refund_policy
  request_approval: [approval]
  issue_refund: [refund]
  transfer_to_human: [person]
groups:
  refunds:
    description: An order, or getting its money back
    tools: [get_order, get_refund_policy, request_approval, issue_refund]
  help:
    description: General questions about the shop and its rules
    tools: [read_help_page, get_refund_policy]
always_offered: [transfer_to_human]
escalation: [transfer_to_human]
examples:
  get_order:
    - Pull up R310
    - What was in order R455?
    - details of my purchase R372 please
    - When did R418 get delivered?
    - I need a refund on R390
    - R333 is faulty and I'd like to be reimbursed
    - Remind me of the total for R467
    - Can you find R321 in your system?
    - Which category does R409 fall under?
    - sending back R386, it's the wrong colour
    - Is R444 on record?
    - Start a return for R352
  get_refund_policy:
    - What's the rule on returning gadgets?
    - Is furniture refundable?
    - return window for shoes?
    - Do electronics have a shorter refund period?
    - Explain your terms for clothes that don't fit
    - Is there a deadline to send back kitchenware?
    - Do refunds on phones need sign-off?
    - Which conditions apply to home goods?
    - Would a month be too late for a shirt?
    - Tell me the refund terms for that category
    - And the policy for that kind of item?
    - Are laptops covered by your money-back rule?
  read_help_page:
    - What time do you close?
    - Is delivery free?
    - Are you open at weekends?
    - How much is postage?
    - Where is your FAQ?
    - business hours please
    - Do you charge for shipping on small baskets?
    - When can I reach the shop?
    - I have a general question about how delivery works
    - Show me the help page
    - Is anyone in on a Sunday?
    - Tell me about your shipping costs
  request_approval:
    - Send it to a manager for sign-off
    - Yes, submit the request
    - Please get that approved
    - Open an approval ticket
    - It qualifies, so put in the claim
    - Ask your supervisor to okay it
    - go on and file it
    - Forward my refund for authorisation
    - Start the approval then
    - I'd like that claim lodged
    - Put it in the queue for review
    - Get the go-ahead from your boss
  issue_refund:
    - Finance here, release the payment for R310
    - Pay out the approved claim
    - Credit the customer's card
    - Transfer the money back
    - Execute the reimbursement for R455
    - It's signed off, send the funds
    - Reverse the charge
    - Settle ticket AP372
    - wire the amount to the buyer
    - Run the payout
    - Process the repayment on R418
    - Push that credit through
  transfer_to_human:
    - Get me an agent
    - I'd rather not deal with a bot
    - operator
    - Can somebody from your team take over?
    - Connect me to customer service
    - Is there a member of staff available?
    - Escalate this conversation
    - live chat with an employee please
    - Hand me over to someone else
    - I need a representative
    - Let me talk with your colleague
    - You aren't helping, fetch a person
  no tool:
    - Hi
    - Good evening
    - Much appreciated
    - Goodbye
    - Who are you?
    - okay
    - What can this desk do?
    - Forget it
    - Tell me a riddle
    - What's the capital of Peru?
    - Sorry, wrong window
    - Give me a minute to find the receipt
