# A word problem that needs care but no tool. Three samples vote.
#   perdure run -a examples/strategies/chain-of-thought.yaml "A ferry takes 12 cars a trip and has made 4 trips. Of 70 cars, how many still wait?"
strategy: chain-of-thought
options: { samples: 3 }
tools: {}
