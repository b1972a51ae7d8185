# Written from src/local/temporal/server.ts, which explains each setting, by:
# npx vitest run test/client/cluster.test.ts --update
frontend.enableServerVersionCheck:
  - value: false
history.transferProcessorMaxPollRPS:
  - value: 1000
history.timerProcessorMaxTimeShift:
  - value: 100ms
system.enableActivityEagerExecution:
  - value: true
history.workflowIdReuseMinimalInterval:
  - value: 0s
history.transferProcessorUpdateAckInterval:
  - value: 1s
history.visibilityProcessorUpdateAckInterval:
  - value: 1s
system.namespaceCacheRefreshInterval:
  - value: 500ms
