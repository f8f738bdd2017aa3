examples:
  - name: a scan that cannot be read goes straight to a person
    event: {workflow: invoice-posting, step: extract, item_id: INV-1, ai: {confidence: 0.2}}
    expect: {route: ai-review, severity: high, reason: {matches: "only 0.2$"}}

  - name: an unsure extraction is tried again
    event: {workflow: invoice-posting, step: extract, ai: {confidence: 0.6}}
    expect: {route: retry-with-delay, attempt: 2, max_attempts: 3}

  - name: the third unsure try goes to a person
    event: {workflow: invoice-posting, step: extract, ai: {confidence: 0.6}, attempt: 3}
    expect: {route: ai-review, owner: ai-reviewers}

  - name: a nearly sure extraction can wait
    event: {workflow: invoice-posting, step: extract, ai: {confidence: 0.85}}
    expect: {route: ai-review, severity: low}

  - name: a large refund is never retried
    event: {workflow: refunds, error: {status: 503}, payload: {amount: 900}}
    expect: {route: business-review, owner: finance-leads}

  - name: a posting that timed out is held
    event: {workflow: invoice-posting, step: post-to-erp, error: {type: ReadTimeout}}
    expect: {class: uncertain_outcome, held: true}

  - name: an order waits for the stock count
    topic: orders-dlt
    headers:
      kafka_dlt-exception-fqcn: org.springframework.kafka.listener.ListenerExecutionFailedException
      kafka_dlt-exception-cause-fqcn: com.example.StockCountException
    event: any bytes
    expect: {route: retry-with-delay, rule: stock-count}

  - name: a success is not routed
    event: {workflow: refunds, item_id: R-1, outcome: succeeded}
    expect: {route: null}
