replies:
  - {agent: rater, input: log in, text: "5"}
  - {agent: rater, input: slow, text: "3"}
  - {agent: rater, text: "1"}

  - agent: prompts
    turn: 1
    calls:
      - {tool: read_file, args: {path: tickets.txt}}
  - agent: prompts
    turn: 2
    calls:
      - {tool: rater, each: $result/content, args: {input: $item}}
  - agent: prompts
    text: "5: Nobody can log in.\n3: Exports are slow.\n1: The logo is blurry."

  - agent: with_tool
    turn: 1
    calls:
      - {tool: rank_tickets}
  - text: $result
