# Try it: exception-router test examples/policies/policy.yaml

sources:
  - {topic: workflow-failures}
  - {topic: orders-dlt, format: spring, workflow: orders}

workflows:
  orders:
    idempotent: true
    retry: {topic: orders-retry, send: original}
  invoice-posting:
    steps:
      extract: {idempotent: true}

rules:
  # AI confidence thresholds. The first rule that matches applies, so the lowest comes first.
  - name: hopeless-extraction
    when: {class: ai_uncertainty, ai.confidence: {lt: 0.3}}
    then:
      severity: high
      reason: "The model could not read {item_id}: its confidence is only {ai.confidence}"
      recommendation: Enter the values by hand from the scan.

  # Three low-confidence tries, then a person: once the budget is spent, the class's own
  # topic, ai-review, gets the case.
  - name: unsure-extraction
    when: {class: ai_uncertainty, step: extract, ai.confidence: {lt: 0.8}}
    then:
      route: retry-with-delay
      retry: {max_attempts: 3, initial_delay: 1s}

  - name: nearly-sure-extraction
    when: {class: ai_uncertainty, ai.confidence: {gte: 0.8}}
    then: {severity: low, recommendation: Glance at the best guess and confirm it.}

  - name: large-refund
    when: {workflow: refunds, payload.amount: {gt: 500}}
    then:
      class: business
      severity: high
      owner: finance-leads
      reason: "Refund of {payload.amount} is above the 500 limit"

  # An error of your own: say both what it is and that it is safe.
  - name: stock-count
    when: {root_cause.type: {glob: "*.StockCountException"}}
    then: {class: transient, maybe_applied: false, retry: {initial_delay: 1m}}
