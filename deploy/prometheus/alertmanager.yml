# Alerts show on Alertmanager's page, and go nowhere else until these receivers have a destination.
receivers:
  - name: page
  - name: ticket
  - name: owners

route:
  receiver: ticket
  group_by: [alertname, job, namespace]
  routes:
    # What the router itself sends about cases. Its `severity` is the case's.
    - matchers: ['fingerprint != ""']
      receiver: owners
      group_by: [owner]
      repeat_interval: 24h
    - matchers: ['severity = "critical"']
      receiver: page

# One outage makes one page.
inhibit_rules:
  - source_matchers: ['alertname =~ "ExceptionRouter(Down|NotRouting)"']
    target_matchers:
      - alertname =~ "ExceptionRouter(InputBehind|OutboxStuck|TimersLate|ReplicaUnhealthy)"
    equal: [job, namespace]
  # Timers wait for both of these.
  - source_matchers: ['alertname =~ "ExceptionRouter(InputBehind|OutboxStuck)"']
    target_matchers: ['alertname = "ExceptionRouterTimersLate"']
    equal: [job, namespace]
