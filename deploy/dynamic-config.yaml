# The worker that asks for a step runs it, with no trip through the queue.
system.enableActivityEagerExecution:
  - value: true
# At the default rate, steps wait for the server to look at its own tasks.
history.transferProcessorMaxPollRPS:
  - value: 1000
# Else a run that continues as new within a second of its start is held back for the rest of it.
history.workflowIdReuseMinimalInterval:
  - value: 0s
# Else a time-out or a retry may come up to a second late.
history.timerProcessorMaxTimeShift:
  - value: 100ms
frontend.enableServerVersionCheck:
  - value: false
