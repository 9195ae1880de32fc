rules:
  - {id: no-apology, kind: forbidden_text, params: {text: sorry}}
