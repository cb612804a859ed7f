type: object
properties:
  team: {enum: [billing, shipping, technical]}
required: [team]
additionalProperties: false
