replies:
  - turn: 1
    calls:
      - {tool: web_search, args: {query: $input}}
  - turn: 2
    calls:
      - {tool: web_fetch, args: {url: $result/0/url}}
  - turn: 3
    match: 41 metres
    calls:
      - {tool: notebook__add_note, args: {fact: The lighthouse is 41 metres tall., source: $result/url}}
  - turn: 4
    text: $result
