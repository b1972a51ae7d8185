name: refunds
instructions: You refund orders for customers. Report the receipt of each refund.
tools:
  activities:
    - name: refund
      taskQueue: billing
      description: Refund an order
      # The worker pays once for each key, so a call that was cut short can be sent again.
      effect: idempotent
      timeout: 30s
      input:
        type: object
        properties:
          order: { type: string }
          cents: { type: integer, minimum: 1 }
        required: [order, cents]
        additionalProperties: false
