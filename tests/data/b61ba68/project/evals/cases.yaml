cases:
  - {input: done, expect: [{equals: Heard done}]}
  - {input: failed, expect: [{equals: Heard failed}]}
  - {input: killed, expect: [{equals: Heard killed}]}
  - {input: unbegun, expect: [{equals: Heard unbegun}]}
