# The delays and the usage are made up, to be like those of a hosted model.
context_window: 32000
replies:
  - agent: main
    turn: 1
    delay_ms: 700
    usage: {input_tokens: 640, output_tokens: 52, cost_usd: 0.0027}
    calls:
      - {tool: tester, args: {input: Run the whole suite}}
      - {tool: editor, args: {input: Check the notes for 2.4}}

  - agent: tester
    turn: 1
    delay_ms: 400
    usage: {input_tokens: 410, output_tokens: 18, cost_usd: 0.0015}
    calls:
      - {tool: run_tests, args: {suite: all}}
  - agent: tester
    delay_ms: 300
    usage: {input_tokens: 450, output_tokens: 9, cost_usd: 0.0015}
    text: All 8 tests pass.

  - agent: editor
    turn: 1
    delay_ms: 500
    usage: {input_tokens: 520, output_tokens: 20, cost_usd: 0.0019}
    calls:
      - {tool: list_files, args: {pattern: notes/*}}
  - agent: editor
    turn: 2
    delay_ms: 400
    usage: {input_tokens: 570, output_tokens: 44, cost_usd: 0.0024}
    calls:
      - {tool: proofreader, each: $result, args: {input: $item}}
  - agent: editor
    delay_ms: 400
    usage: {input_tokens: 680, output_tokens: 16, cost_usd: 0.0023}
    text: upgrade.md still has a TODO.

  - agent: proofreader
    turn: 1
    delay_ms: 400
    usage: {input_tokens: 380, output_tokens: 17, cost_usd: 0.0014}
    calls:
      - {tool: read_file, args: {path: $input}}
  - match: TODO
    agent: proofreader
    word_delay_ms: 130
    usage: {input_tokens: 440, output_tokens: 31, cost_usd: 0.0018}
    reasoning: It tells readers to run a migration, but never says how.
    text: The migration's command is a TODO.
  - agent: proofreader
    delay_ms: 1500
    usage: {input_tokens: 440, output_tokens: 5, cost_usd: 0.0014}
    text: No faults.

  - delay_ms: 400
    word_delay_ms: 40
    usage: {input_tokens: 790, output_tokens: 74, cost_usd: 0.0035}
    text: |
      ## Not yet

      | Check | Result |
      |---|---|
      | Tests | All 8 pass |
      | Notes | **One gap** |

      - Name the migration's command in `notes/upgrade.md`, and then ship.
