replies:
  - turn: 1
    calls:
      - {tool: count_words, args: {text: $input}}
  - text: $result
