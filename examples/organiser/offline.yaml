replies:
  - agent: main
    turn: 1
    calls:
      - {tool: sorter, args: {input: Sort the inbox folder.}}
  - agent: sorter
    turn: 1
    calls:
      - {tool: list_files, args: {path: inbox}}
  - agent: sorter
    turn: 2
    calls:
      - {tool: mover, each: $result, args: {input: $item}}

  - agent: mover
    turn: 1
    input: invoice.txt
    calls:
      - {tool: shell, args: {command: mv -n inbox/invoice.txt finance/}}
  - agent: mover
    turn: 1
    input: soup.txt
    delay_ms: 100
    calls:
      - {tool: shell, args: {command: mv -n inbox/soup.txt recipes/}}
  - agent: mover
    match: '"exit_code":0'
    text: [Moved, " ", $input]
  - agent: mover
    text: [Left, " ", $input, ". ", $result]

  - text: $result
