configs:
  support-bot:
    serve: large
    variations:
      large:
        provider: OpenAI
        model: gpt-4o
        instructions: Help the customer with their order.
      small:
        provider: OpenAI
        model: gpt-4o-mini
        instructions: Help the customer with their order. Be brief.
    shadows:
      - {variation: small, rate: 1}
