replies:
  - {input: rewrite, turn: 1, calls: [{tool: rewrite, args: {}}], usage: {input_tokens: 90, output_tokens: 10}}
  - {turn: 1, calls: [{tool: note, args: {about: $input}}], usage: {input_tokens: 90, output_tokens: 10}}
  - {input: waiting, turn: 2, calls: [{tool: mail, args: {about: $input}}], usage: {input_tokens: 90, output_tokens: 10}}
  - {text: ["Heard ", $input], usage: {input_tokens: 90, output_tokens: 10}}
