replies:
  - input: killed
    turn: 1
    calls: [{tool: shell, args: {command: touch begun; sleep 2}}]
    usage: {input_tokens: 10, output_tokens: 1, cost_usd: 0.25}
  - turn: 1
    calls: [{tool: write_file, args: {path: $input, content: written}}]
  - text: Done
