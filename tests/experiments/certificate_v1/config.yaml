model: gpt-4o-mini
