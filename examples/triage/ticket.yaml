type: object
properties:
  subject: {type: string}
  message: {type: string}
required: [subject, message]
