openapi: "3.1.0"
info:
  title: llm-do
  version: "1"
  description: A project's agents, behind OpenAI's Responses and Chat Completions APIs.
security:
- {}
- key: []
paths:
  /v1/responses:
    post:
      operationId: createResponse
      summary: >-
        Runs an agent. A GET of this route opens a WebSocket that takes the same
        requests.
      parameters:
      - name: Idempotency-Key
        in: header
        required: false
        schema:
          type: string
          minLength: 1
          maxLength: 255
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Response"
            text/event-stream:
              schema:
                $ref: "#/components/schemas/StreamEvent"
        default:
          description: An error.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ApiError"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/ResponseRequest"
  /v1/responses/compact:
    post:
      operationId: compactResponse
      summary: Summarises a conversation as one item.
      parameters: []
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Compacted"
        default:
          description: An error.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ApiError"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/CompactRequest"
  "/v1/responses/{id}":
    get:
      operationId: getResponse
      summary: A stored response, or its stream.
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: stream
        in: query
        required: false
        schema:
          type: boolean
      - name: starting_after
        in: query
        required: false
        schema:
          type: integer
          minimum: 0
          maximum: 9223372036854775807
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Response"
            text/event-stream:
              schema:
                $ref: "#/components/schemas/StreamEvent"
        default:
          description: An error.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ApiError"
    delete:
      operationId: deleteResponse
      summary: Removes a stored response.
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Deleted"
        default:
          description: An error.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ApiError"
  "/v1/responses/{id}/input_items":
    get:
      operationId: listInputItems
      summary: The input that a response was given.
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          minimum: 1
          maximum: 100
      - name: order
        in: query
        required: false
        schema:
          type: string
          enum:
          - asc
          - desc
      - name: after
        in: query
        required: false
        schema:
          type: string
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ItemList"
        default:
          description: An error.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ApiError"
  "/v1/responses/{id}/cancel":
    post:
      operationId: cancelResponse
      summary: Stops a response that is under way.
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Response"
        default:
          description: An error.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ApiError"
  /v1/chat/completions:
    post:
      operationId: createChatCompletion
      summary: Runs an agent, for clients that speak only Chat Completions.
      parameters:
      - name: Idempotency-Key
        in: header
        required: false
        schema:
          type: string
          minLength: 1
          maxLength: 255
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ChatCompletion"
            text/event-stream:
              schema:
                $ref: "#/components/schemas/ChatChunk"
        default:
          description: An error.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ApiError"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/ChatRequest"
  /v1/models:
    get:
      operationId: listModels
      summary: The agents.
      parameters: []
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ModelList"
        default:
          description: An error.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ApiError"
  "/v1/models/{id}":
    get:
      operationId: getModel
      summary: One agent.
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ModelEntry"
        default:
          description: An error.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ApiError"
  /healthz:
    get:
      operationId: health
      summary: 200 while the process lives.
      parameters: []
      responses:
        "200":
          description: Done.
          content:
            text/plain:
              schema:
                type: string
        default:
          description: An error.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ApiError"
      security: []
  /readyz:
    get:
      operationId: readiness
      summary: 200 while it takes runs, and 503 once it is shutting down.
      parameters: []
      responses:
        "200":
          description: Done.
          content:
            text/plain:
              schema:
                type: string
        default:
          description: An error.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ApiError"
      security: []
  /metrics:
    get:
      operationId: metrics
      summary: Counters, in Prometheus's text format.
      parameters: []
      responses:
        "200":
          description: Done.
          content:
            text/plain:
              schema:
                type: string
        default:
          description: An error.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ApiError"
  /openapi.json:
    get:
      operationId: openapi
      summary: This document.
      parameters: []
      responses:
        "200":
          description: Done.
          content:
            application/json: {}
        default:
          description: An error.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ApiError"
components:
  securitySchemes:
    key:
      type: http
      scheme: bearer
  schemas:
    ApiError:
      type: object
      properties:
        error:
          $ref: "#/components/schemas/ErrorDetail"
      required:
      - error
      description: The body of every reply that is not a success.
    ChatChunk:
      type: object
      properties:
        id:
          type: string
        created:
          type: integer
          format: uint64
          minimum: 0
        model:
          type: string
        object:
          type: string
          const: chat.completion.chunk
        choices:
          type: array
          items: true
          description: One, with `delta` and `finish_reason`; none beside `usage`.
        usage: true
      required:
      - id
      - created
      - model
      - object
      - choices
    ChatCompletion:
      type: object
      properties:
        id:
          type: string
        created:
          type: integer
          format: uint64
          minimum: 0
        model:
          type: string
        object:
          type: string
          const: chat.completion
        choices:
          type: array
          items: true
          minItems: 1
          maxItems: 1
          description: One, with `message` and `finish_reason`.
        usage: true
      required:
      - id
      - created
      - model
      - object
      - choices
      - usage
    ChatRequest:
      type: object
      properties:
        model:
          type:
          - string
          - "null"
        messages:
          type: array
          items:
            type: object
            additionalProperties: true
          minItems: 1
        tools:
          type:
          - array
          - "null"
          items: true
        tool_choice: true
        parallel_tool_calls:
          type:
          - boolean
          - "null"
        response_format: true
        reasoning_effort:
          anyOf:
          - $ref: "#/components/schemas/ReasoningEffort"
          - type: "null"
        temperature:
          type:
          - number
          - "null"
          format: double
          minimum: 0
          maximum: 2
        max_tokens:
          type:
          - integer
          - "null"
          format: uint64
          minimum: 1
        max_completion_tokens:
          type:
          - integer
          - "null"
          format: uint64
          minimum: 1
        top_p:
          type:
          - number
          - "null"
          format: double
          minimum: 0
          maximum: 1
          default: null
        presence_penalty:
          type:
          - number
          - "null"
          format: double
          minimum: -2
          maximum: 2
          default: null
        frequency_penalty:
          type:
          - number
          - "null"
          format: double
          minimum: -2
          maximum: 2
          default: null
        stop:
          default: null
          type:
          - string
          - array
          - "null"
          items:
            type: string
          maxItems: 16
        seed:
          type:
          - integer
          - "null"
          format: int64
          default: null
        store:
          type:
          - boolean
          - "null"
        metadata:
          type:
          - object
          - "null"
          additionalProperties:
            type: string
        stream:
          type:
          - boolean
          - "null"
        stream_options:
          description: With `include_usage`, a last chunk has the usage.
      required:
      - messages
      description: Its parameters mean what those of a response do.
      additionalProperties: true
    CompactRequest:
      type: object
      properties:
        model:
          type: string
          description: The agent whose model writes the summary.
        input:
          description: As for a response, but it may end in a message of the assistant's.
          default: null
        previous_response_id:
          type:
          - string
          - "null"
          description: A conversation that comes ahead of `input`. It can still be continued.
      required:
      - model
      description: Any other parameter has no effect.
    Compacted:
      type: object
      properties:
        id:
          type: string
        object:
          type: string
          const: response.compaction
        created_at:
          type: integer
          format: uint64
          minimum: 0
        output:
          type: array
          items:
            $ref: "#/components/schemas/CompactionItem"
          minItems: 1
          maxItems: 1
        usage:
          $ref: "#/components/schemas/Usage"
      required:
      - id
      - object
      - created_at
      - output
      - usage
    CompactionItem:
      type: object
      properties:
        type:
          type: string
          const: compaction
        id:
          type: string
        encrypted_content:
          type: string
          description: The summary and the system messages. They are encoded, and not encrypted.
      required:
      - type
      - id
      - encrypted_content
    Content:
      description: "Text, or parts: `input_text`, `output_text`, `refusal`, and `input_image` and `input_file` as `data:` URLs."
    Deleted:
      type: object
      properties:
        id:
          type: string
        object:
          type: string
        deleted:
          type: boolean
      required:
      - id
      - object
      - deleted
    ErrorDetail:
      type: object
      properties:
        message:
          type: string
        type:
          type: string
        param:
          type:
          - string
          - "null"
          description: The parameter at fault.
        code:
          type: string
      required:
      - message
      - type
      - param
      - code
    FunctionTool:
      type: object
      properties:
        type:
          type: string
          const: function
        name:
          type: string
        description:
          type:
          - string
          - "null"
        parameters:
          type:
          - object
          - "null"
          additionalProperties: true
          description: A JSON Schema, against which the model's arguments are always validated.
        strict:
          type:
          - boolean
          - "null"
      required:
      - type
      - name
    IncompleteDetails:
      type: object
      properties:
        reason:
          type:
          - string
          - "null"
          description: |-
            `max_output_tokens` or `max_messages`. Where OpenAI has no word for the cause it is null, or with
            `--strict-open-responses` it is `limit`, `cancelled` or `interrupted`.
        message:
          type: string
      required:
      - reason
      - message
    Input:
      anyOf:
      - type: string
      - type: array
        items:
          $ref: "#/components/schemas/InputItem"
      description: A user's text, or a conversation.
    InputItem:
      oneOf:
      - type: object
        properties:
          type:
            type: string
            const: message
          role:
            $ref: "#/components/schemas/Role"
          content:
            $ref: "#/components/schemas/Content"
        required:
        - type
        - role
        - content
      - type: object
        properties:
          type:
            type: string
            const: function_call
          call_id:
            type: string
          name:
            type: string
          arguments:
            type: string
        required:
        - type
        - call_id
        - name
        - arguments
      - type: object
        properties:
          type:
            type: string
            const: function_call_output
          call_id:
            type: string
          output:
            $ref: "#/components/schemas/Content"
        required:
        - type
        - call_id
        - output
      - type: object
        properties:
          type:
            type: string
            const: mcp_approval_response
          approval_request_id:
            type: string
          approve:
            type: boolean
          reason:
            type:
            - string
            - "null"
        required:
        - type
        - approval_request_id
        - approve
      - type: object
        properties:
          type:
            type: string
            const: item_reference
          id:
            type: string
        required:
        - type
        - id
        description: An item of a stored response.
      - type: object
        properties:
          type:
            type: string
            const: compaction
          encrypted_content:
            type: string
        required:
        - type
        - encrypted_content
        description: What `/v1/responses/compact` has made of a conversation.
      - type: object
        properties:
          type:
            type: string
            const: reasoning
        required:
        - type
      - type: object
        properties:
          type:
            type: string
            const: mcp_call
        required:
        - type
      - type: object
        properties:
          type:
            type: string
            const: mcp_approval_request
        required:
        - type
      - type: object
        properties:
          type:
            type: string
            const: file_search_call
        required:
        - type
      - type: object
        properties:
          type:
            type: string
            const: web_search_call
        required:
        - type
      description: A message needs no `type`.
    InputTokensDetails:
      type: object
      properties:
        cached_tokens:
          type: integer
          format: uint64
          minimum: 0
        cache_write_tokens:
          type: integer
          format: uint64
          minimum: 0
          description: "Not counted apart: always 0."
      required:
      - cached_tokens
      - cache_write_tokens
    ItemList:
      type: object
      properties:
        object:
          type: string
          const: list
        data:
          type: array
          items: true
          description: Without the data of images and files.
        first_id:
          type: string
        last_id:
          type: string
        has_more:
          type: boolean
      required:
      - object
      - data
      - first_id
      - last_id
      - has_more
    ItemStatus:
      type: string
      enum:
      - in_progress
      - completed
      - incomplete
      - failed
    Lifecycle:
      type: object
      properties:
        item_id:
          type: string
        output_index:
          type: integer
          format: uint
          minimum: 0
        name:
          type: string
          description: The tool, as its item names it.
        agent:
          type: string
          description: The agent that calls it.
      required:
      - item_id
      - output_index
      - name
      - agent
      description: A moment in a call that the server runs.
    ModelEntry:
      type: object
      properties:
        id:
          type: string
        object:
          type: string
        created:
          type: integer
          format: uint64
          minimum: 0
        owned_by:
          type: string
      required:
      - id
      - object
      - created
      - owned_by
      description: An agent.
    ModelList:
      type: object
      properties:
        object:
          type: string
        data:
          type: array
          items:
            $ref: "#/components/schemas/ModelEntry"
          description: The entry agent is the first.
      required:
      - object
      - data
    OutputItem:
      type: object
      properties:
        id:
          type: string
        status:
          $ref: "#/components/schemas/ItemStatus"
      required:
      - id
      - status
      oneOf:
      - type: object
        properties:
          type:
            type: string
            const: message
          role:
            type: string
          content:
            type: array
            items:
              $ref: "#/components/schemas/Part"
          phase:
            type:
            - string
            - "null"
            description: "Once it is done: `final_answer`, or `commentary` ahead of tool calls."
        required:
        - type
        - role
        - content
        description: >-
          What the entry agent says. A message that a retry has replaced is `incomplete`
          and empty.
      - type: object
        properties:
          type:
            type: string
            const: reasoning
          summary:
            type: array
            items:
              $ref: "#/components/schemas/Part"
          content:
            type: array
            items:
              $ref: "#/components/schemas/Part"
        required:
        - type
        - summary
        - content
        description: "The entry agent's reasoning: in `summary` if the request has `reasoning.summary`, else in `content`."
      - type: object
        properties:
          type:
            type: string
            const: function_call
          call_id:
            type: string
          name:
            type: string
          arguments:
            type: string
        required:
        - type
        - call_id
        - name
        - arguments
        description: A call of a tool that the client declared.
      - type: object
        properties:
          type:
            type: string
            const: mcp_call
          server_label:
            type: string
          name:
            type: string
          arguments:
            type: string
          output:
            type:
            - string
            - "null"
          error: true
        required:
        - type
        - server_label
        - name
        - arguments
        - output
        - error
        description: A call of an MCP server's tool, by any agent.
      - type: object
        properties:
          type:
            type: string
            const: mcp_approval_request
          server_label:
            type: string
          name:
            type: string
          arguments:
            type: string
        required:
        - type
        - server_label
        - name
        - arguments
        description: A call of any tool that waits for the client's approval.
      - type: object
        properties:
          type:
            type: string
            const: file_search_call
          queries:
            type: array
            items:
              type: string
          results:
            type:
            - array
            - "null"
            items: true
        required:
        - type
        - queries
        - results
        description: A search of the project's files, by any agent.
      - type: object
        properties:
          type:
            type: string
            const: web_search_call
          action: true
        required:
        - type
        - action
        description: A search of the web, by any agent or its provider.
    OutputTokensDetails:
      type: object
      properties:
        reasoning_tokens:
          type: integer
          format: uint64
          minimum: 0
          description: "Not counted apart: always 0."
      required:
      - reasoning_tokens
    Part:
      oneOf:
      - type: object
        properties:
          type:
            type: string
            const: output_text
          text:
            type: string
          annotations:
            type: array
            maxItems: 0
          logprobs:
            type: array
            maxItems: 0
        required:
        - type
        - text
        - annotations
        - logprobs
      - type: object
        properties:
          type:
            type: string
            const: refusal
          refusal:
            type: string
        required:
        - type
        - refusal
      - type: object
        properties:
          type:
            type: string
            const: reasoning_text
          text:
            type: string
        required:
        - type
        - text
      - type: object
        properties:
          type:
            type: string
            const: summary_text
          text:
            type: string
        required:
        - type
        - text
    ReasoningConfig:
      type: object
      properties:
        effort:
          anyOf:
          - $ref: "#/components/schemas/ReasoningEffort"
          - type: "null"
        summary:
          anyOf:
          - $ref: "#/components/schemas/Summary"
          - type: "null"
          description: With any value, reasoning comes as a summary's events.
      additionalProperties: true
    ReasoningEffort:
      type: string
      enum:
      - none
      - minimal
      - low
      - medium
      - high
      - xhigh
      - max
      description: How long a reasoning model thinks before it answers.
    Response:
      type: object
      properties:
        id:
          type: string
        object:
          type: string
          const: response
        created_at:
          type: integer
          format: uint64
          minimum: 0
          description: Unix seconds.
        completed_at:
          type:
          - integer
          - "null"
          format: uint64
          minimum: 0
        status:
          $ref: "#/components/schemas/ResponseStatus"
        model:
          type: string
          description: The agent.
        output:
          type: array
          items:
            $ref: "#/components/schemas/OutputItem"
        error:
          anyOf:
          - $ref: "#/components/schemas/ResponseError"
          - type: "null"
        incomplete_details:
          anyOf:
          - $ref: "#/components/schemas/IncompleteDetails"
          - type: "null"
        usage:
          anyOf:
          - $ref: "#/components/schemas/Usage"
          - type: "null"
          description: The sum over all agents.
        instructions:
          type:
          - string
          - "null"
          default: null
        tools:
          type: array
          items: true
          default: []
        tool_choice:
          default: null
        parallel_tool_calls:
          type: boolean
          default: false
        text:
          default: null
        reasoning:
          default: null
        temperature:
          type:
          - number
          - "null"
          format: double
          default: null
        top_p:
          type:
          - number
          - "null"
          format: double
          default: null
        max_output_tokens:
          type:
          - integer
          - "null"
          format: uint64
          minimum: 0
          default: null
        previous_response_id:
          type:
          - string
          - "null"
          default: null
        store:
          type: boolean
          default: false
        background:
          type: boolean
          default: false
        metadata:
          type: object
          additionalProperties:
            type: string
          default: {}
        presence_penalty:
          type: number
          format: double
          default: 0.0
        frequency_penalty:
          type: number
          format: double
          default: 0.0
        top_logprobs:
          type: integer
          format: uint32
          minimum: 0
          default: 0
        max_tool_calls:
          type:
          - integer
          - "null"
          format: uint64
          minimum: 0
          default: null
        truncation:
          $ref: "#/components/schemas/Truncation"
          default: disabled
        service_tier:
          $ref: "#/components/schemas/ServiceTier"
          default: default
        safety_identifier:
          type:
          - string
          - "null"
          default: null
        prompt_cache_key:
          type:
          - string
          - "null"
          default: null
      required:
      - id
      - object
      - created_at
      - completed_at
      - status
      - model
      - output
      - error
      - incomplete_details
      - usage
      - instructions
      - tools
      - tool_choice
      - parallel_tool_calls
      - text
      - reasoning
      - temperature
      - top_p
      - max_output_tokens
      - previous_response_id
      - store
      - background
      - metadata
      - presence_penalty
      - frequency_penalty
      - top_logprobs
      - max_tool_calls
      - truncation
      - service_tier
      - safety_identifier
      - prompt_cache_key
      description: One run of an agent.
    ResponseError:
      type: object
      properties:
        type:
          type: string
        code:
          type: string
        message:
          type: string
        param:
          type:
          - string
          - "null"
      required:
      - type
      - code
      - message
      - param
    ResponseRequest:
      type: object
      properties:
        model:
          type:
          - string
          - "null"
          description: "The agent. Default: the project's entry agent."
        input:
          anyOf:
          - $ref: "#/components/schemas/Input"
          - type: "null"
          default: null
        instructions:
          type:
          - string
          - "null"
          description: Added to the agent's own.
        tools:
          type:
          - array
          - "null"
          items:
            $ref: "#/components/schemas/FunctionTool"
          description: Functions that the client runs. No other type is taken.
          maxItems: 512
        tool_choice:
          description: "`auto`, `none`, `required`, `{\"type\": \"function\", \"name\": …}` or `{\"type\": \"allowed_tools\", …}`."
        parallel_tool_calls:
          type:
          - boolean
          - "null"
          description: With false, the calls of each turn run in order.
        text:
          anyOf:
          - $ref: "#/components/schemas/TextConfig"
          - type: "null"
        reasoning:
          anyOf:
          - $ref: "#/components/schemas/ReasoningConfig"
          - type: "null"
        temperature:
          type:
          - number
          - "null"
          format: double
          minimum: 0
          maximum: 2
        max_output_tokens:
          type:
          - integer
          - "null"
          format: uint64
          minimum: 1
        max_tool_calls:
          type:
          - integer
          - "null"
          format: uint64
          minimum: 1
          description: Calls of its own tools that the agent may make.
        top_p:
          type:
          - number
          - "null"
          format: double
          minimum: 0
          maximum: 1
          default: null
        presence_penalty:
          type:
          - number
          - "null"
          format: double
          minimum: -2
          maximum: 2
          default: null
        frequency_penalty:
          type:
          - number
          - "null"
          format: double
          minimum: -2
          maximum: 2
          default: null
        stop:
          default: null
          type:
          - string
          - array
          - "null"
          items:
            type: string
          maxItems: 16
        seed:
          type:
          - integer
          - "null"
          format: int64
          default: null
        truncation:
          anyOf:
          - $ref: "#/components/schemas/Truncation"
          - type: "null"
        previous_response_id:
          type:
          - string
          - "null"
        store:
          type:
          - boolean
          - "null"
          description: "Default: true."
        background:
          type:
          - boolean
          - "null"
        stream:
          type:
          - boolean
          - "null"
        metadata:
          type:
          - object
          - "null"
          additionalProperties:
            type: string
        include:
          type:
          - array
          - "null"
          items:
            type: string
      description: >-
        Any other parameter is a 400, unless it is null, has its default value, or only
        concerns OpenAI's accounting.
      additionalProperties: true
    ResponseStatus:
      type: string
      enum:
      - queued
      - in_progress
      - completed
      - failed
      - incomplete
      - cancelled
    Role:
      type: string
      enum:
      - user
      - assistant
      - system
      - developer
    ServiceTier:
      type: string
      enum:
      - default
    StreamEvent:
      type: object
      oneOf:
      - type: object
        properties:
          type:
            type: string
            const: response.created
          response:
            $ref: "#/components/schemas/Response"
        required:
        - type
        - response
      - type: object
        properties:
          type:
            type: string
            const: response.queued
          response:
            $ref: "#/components/schemas/Response"
        required:
        - type
        - response
      - type: object
        properties:
          type:
            type: string
            const: response.in_progress
          response:
            $ref: "#/components/schemas/Response"
        required:
        - type
        - response
      - type: object
        properties:
          type:
            type: string
            const: response.completed
          response:
            $ref: "#/components/schemas/Response"
        required:
        - type
        - response
      - type: object
        properties:
          type:
            type: string
            const: response.failed
          response:
            $ref: "#/components/schemas/Response"
        required:
        - type
        - response
      - type: object
        properties:
          type:
            type: string
            const: response.incomplete
          response:
            $ref: "#/components/schemas/Response"
        required:
        - type
        - response
      - type: object
        properties:
          type:
            type: string
            const: response.output_item.added
          output_index:
            type: integer
            format: uint
            minimum: 0
          item:
            $ref: "#/components/schemas/OutputItem"
        required:
        - type
        - output_index
        - item
      - type: object
        properties:
          type:
            type: string
            const: response.output_item.done
          output_index:
            type: integer
            format: uint
            minimum: 0
          item:
            $ref: "#/components/schemas/OutputItem"
        required:
        - type
        - output_index
        - item
      - type: object
        properties:
          type:
            type: string
            const: response.content_part.added
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          content_index:
            type: integer
            format: uint
            minimum: 0
          part:
            $ref: "#/components/schemas/Part"
        required:
        - type
        - item_id
        - output_index
        - content_index
        - part
      - type: object
        properties:
          type:
            type: string
            const: response.content_part.done
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          content_index:
            type: integer
            format: uint
            minimum: 0
          part:
            $ref: "#/components/schemas/Part"
        required:
        - type
        - item_id
        - output_index
        - content_index
        - part
      - type: object
        properties:
          type:
            type: string
            const: response.output_text.delta
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          content_index:
            type: integer
            format: uint
            minimum: 0
          delta:
            type: string
          logprobs:
            type: array
            maxItems: 0
        required:
        - type
        - item_id
        - output_index
        - content_index
        - delta
        - logprobs
      - type: object
        properties:
          type:
            type: string
            const: response.output_text.done
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          content_index:
            type: integer
            format: uint
            minimum: 0
          text:
            type: string
          logprobs:
            type: array
            maxItems: 0
        required:
        - type
        - item_id
        - output_index
        - content_index
        - text
        - logprobs
      - type: object
        properties:
          type:
            type: string
            const: response.refusal.delta
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          content_index:
            type: integer
            format: uint
            minimum: 0
          delta:
            type: string
        required:
        - type
        - item_id
        - output_index
        - content_index
        - delta
      - type: object
        properties:
          type:
            type: string
            const: response.refusal.done
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          content_index:
            type: integer
            format: uint
            minimum: 0
          refusal:
            type: string
        required:
        - type
        - item_id
        - output_index
        - content_index
        - refusal
      - type: object
        properties:
          type:
            type: string
            const: response.reasoning_text.delta
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          content_index:
            type: integer
            format: uint
            minimum: 0
          delta:
            type: string
        required:
        - type
        - item_id
        - output_index
        - content_index
        - delta
      - type: object
        properties:
          type:
            type: string
            const: response.reasoning_text.done
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          content_index:
            type: integer
            format: uint
            minimum: 0
          text:
            type: string
        required:
        - type
        - item_id
        - output_index
        - content_index
        - text
      - type: object
        properties:
          type:
            type: string
            const: response.reasoning.delta
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          content_index:
            type: integer
            format: uint
            minimum: 0
          delta:
            type: string
        required:
        - type
        - item_id
        - output_index
        - content_index
        - delta
      - type: object
        properties:
          type:
            type: string
            const: response.reasoning.done
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          content_index:
            type: integer
            format: uint
            minimum: 0
          text:
            type: string
        required:
        - type
        - item_id
        - output_index
        - content_index
        - text
      - type: object
        properties:
          type:
            type: string
            const: response.reasoning_summary_part.added
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          summary_index:
            type: integer
            format: uint
            minimum: 0
          part:
            $ref: "#/components/schemas/Part"
        required:
        - type
        - item_id
        - output_index
        - summary_index
        - part
      - type: object
        properties:
          type:
            type: string
            const: response.reasoning_summary_part.done
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          summary_index:
            type: integer
            format: uint
            minimum: 0
          part:
            $ref: "#/components/schemas/Part"
        required:
        - type
        - item_id
        - output_index
        - summary_index
        - part
      - type: object
        properties:
          type:
            type: string
            const: response.reasoning_summary_text.delta
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          summary_index:
            type: integer
            format: uint
            minimum: 0
          delta:
            type: string
        required:
        - type
        - item_id
        - output_index
        - summary_index
        - delta
      - type: object
        properties:
          type:
            type: string
            const: response.reasoning_summary_text.done
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          summary_index:
            type: integer
            format: uint
            minimum: 0
          text:
            type: string
        required:
        - type
        - item_id
        - output_index
        - summary_index
        - text
      - type: object
        properties:
          type:
            type: string
            const: response.function_call_arguments.delta
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          delta:
            type: string
        required:
        - type
        - item_id
        - output_index
        - delta
      - type: object
        properties:
          type:
            type: string
            const: response.function_call_arguments.done
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          name:
            type: string
          arguments:
            type: string
        required:
        - type
        - item_id
        - output_index
        - name
        - arguments
      - type: object
        properties:
          type:
            type: string
            const: response.mcp_call_arguments.delta
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          delta:
            type: string
        required:
        - type
        - item_id
        - output_index
        - delta
      - type: object
        properties:
          type:
            type: string
            const: response.mcp_call_arguments.done
          item_id:
            type: string
          output_index:
            type: integer
            format: uint
            minimum: 0
          arguments:
            type: string
        required:
        - type
        - item_id
        - output_index
        - arguments
      - $ref: "#/components/schemas/Lifecycle"
        type: object
        properties:
          type:
            type: string
            const: response.mcp_call.in_progress
        required:
        - type
      - $ref: "#/components/schemas/Lifecycle"
        type: object
        properties:
          type:
            type: string
            const: response.mcp_call.completed
        required:
        - type
      - $ref: "#/components/schemas/Lifecycle"
        type: object
        properties:
          type:
            type: string
            const: response.mcp_call.failed
        required:
        - type
      - $ref: "#/components/schemas/Lifecycle"
        type: object
        properties:
          type:
            type: string
            const: response.file_search_call.in_progress
        required:
        - type
      - $ref: "#/components/schemas/Lifecycle"
        type: object
        properties:
          type:
            type: string
            const: response.file_search_call.searching
        required:
        - type
      - $ref: "#/components/schemas/Lifecycle"
        type: object
        properties:
          type:
            type: string
            const: response.file_search_call.completed
        required:
        - type
      - $ref: "#/components/schemas/Lifecycle"
        type: object
        properties:
          type:
            type: string
            const: response.web_search_call.in_progress
        required:
        - type
      - $ref: "#/components/schemas/Lifecycle"
        type: object
        properties:
          type:
            type: string
            const: response.web_search_call.searching
        required:
        - type
      - $ref: "#/components/schemas/Lifecycle"
        type: object
        properties:
          type:
            type: string
            const: response.web_search_call.completed
        required:
        - type
      - type: object
        properties:
          type:
            type: string
            const: error
          code:
            type: string
          message:
            type: string
          param:
            type:
            - string
            - "null"
          error:
            anyOf:
            - $ref: "#/components/schemas/ResponseError"
            - type: "null"
            description: |-
              The same error, in the place where Open Responses has it. Only `--strict-open-responses`
              sends it, since OpenAI's SDKs raise an exception on it and never read `response.failed`.
        required:
        - type
        - code
        - message
        - param
      properties:
        sequence_number:
          type: integer
          format: uint64
          minimum: 0
          description: 0, 1, 2, … with no gap.
      required:
      - sequence_number
      description: The `data` of one server-sent event, whose `event` is its `type`.
    StreamEventType:
      description: Every `type` of event that is sent.
      type: string
      enum:
      - response.created
      - response.queued
      - response.in_progress
      - response.completed
      - response.failed
      - response.incomplete
      - response.output_item.added
      - response.output_item.done
      - response.content_part.added
      - response.content_part.done
      - response.output_text.delta
      - response.output_text.done
      - response.refusal.delta
      - response.refusal.done
      - response.reasoning_text.delta
      - response.reasoning_text.done
      - response.reasoning.delta
      - response.reasoning.done
      - response.reasoning_summary_part.added
      - response.reasoning_summary_part.done
      - response.reasoning_summary_text.delta
      - response.reasoning_summary_text.done
      - response.function_call_arguments.delta
      - response.function_call_arguments.done
      - response.mcp_call_arguments.delta
      - response.mcp_call_arguments.done
      - response.mcp_call.in_progress
      - response.mcp_call.completed
      - response.mcp_call.failed
      - response.file_search_call.in_progress
      - response.file_search_call.searching
      - response.file_search_call.completed
      - response.web_search_call.in_progress
      - response.web_search_call.searching
      - response.web_search_call.completed
      - error
    Summary:
      type: string
      enum:
      - auto
      - concise
      - detailed
    TextConfig:
      type: object
      properties:
        format:
          description: "`{\"type\": \"text\"}`, `{\"type\": \"json_object\"}` or `{\"type\": \"json_schema\", \"name\": …, \"schema\": …}`."
      additionalProperties: true
    Truncation:
      type: string
      enum:
      - auto
      - disabled
      description: "It has no effect: a history that does not fit is compacted, and never cut."
    Usage:
      type: object
      properties:
        input_tokens:
          type: integer
          format: uint64
          minimum: 0
        input_tokens_details:
          $ref: "#/components/schemas/InputTokensDetails"
        output_tokens:
          type: integer
          format: uint64
          minimum: 0
        output_tokens_details:
          $ref: "#/components/schemas/OutputTokensDetails"
        total_tokens:
          type: integer
          format: uint64
          minimum: 0
        cost_usd:
          type:
          - number
          - "null"
          format: double
          description: In US dollars; null if unknown.
      required:
      - input_tokens
      - input_tokens_details
      - output_tokens
      - output_tokens_details
      - total_tokens
      - cost_usd
