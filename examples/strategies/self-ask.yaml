# A question that hides other questions, each of which a tool can answer.
#   perdure run -a examples/strategies/self-ask.yaml "Which is longer, 5 miles or 7900 metres?"
strategy: self-ask
options: { maxFollowUps: 3 }
tools: { math: true }
