replies:
  - agent: main
    turn: 1
    calls: [{tool: clerk, args: {input: $input}}]
  - agent: main
    text: ["The clerk says: ", $result]

  - turn: 1
    calls: [{tool: find_order, args: {number: 7}}]
  - turn: 2
    input: Refund
    calls: [{tool: refund, args: {number: 7}}]
  - text: $result
