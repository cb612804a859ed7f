replies:
  - agent: main
    turn: 1
    calls:
      - {tool: shell, args: {command: git diff --name-only HEAD}}
  - agent: main
    match: '"stdout":""'
    text: There is nothing to review.
  - agent: main
    turn: 2
    calls:
      - {tool: review_file, each: $result/stdout, args: {path: $item}}
  - agent: main
    text: $result

  - input: "<file_diff>\nError"
    text: [$input/path, ": its diff could not be read."]
  - input: "+print("
    delay_ms: 600
    text: [$input/path, ": a debugging print is left in."]
  - delay_ms: 300
    text: [$input/path, ": no faults."]
