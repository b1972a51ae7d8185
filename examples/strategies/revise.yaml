# Writing that must keep rules: one is checked by a command, one by the critic.
#   perdure run -a examples/strategies/revise.yaml "Write a slogan for a ferry to the islands."
strategy: revise
tools: {}
checks:
  - id: short
    command: test "$(wc -w)" -le 8 || { echo "Use at most 8 words."; exit 1; }
  - { id: plain, rule: No superlatives, severity: warn }
