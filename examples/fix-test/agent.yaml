# Mends a bug in a copy of ./repo. It needs a model that can edit code; the built-in small one cannot.
#   perdure run -a examples/fix-test/agent.yaml --id fare "Make the failing test pass."
#   perdure diff fare
name: fixer
strategy: reflexion
instructions: You maintain a small Node.js package. Run its tests, read the code, and mend the code, never the tests.
workspace:
  from: ./repo
  # This needs Linux and bubblewrap. Without the line, commands run as you.
  sandbox: true
tools:
  files: { write: true }
  shell: true
checks:
  - { id: tests, command: node --test }
budget: { modelCalls: 40, onLimit: stop }
