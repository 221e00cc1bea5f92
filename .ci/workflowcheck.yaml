# Functions that workflowcheck flags although their results are deterministic.
decls:
  # reflect builds its panic messages with runtime.Callers.
  reflect.valueMethodName: false
  # These cache their type information; Marshal sorts map keys.
  encoding/json.Marshal: false
  encoding/json.Unmarshal: false
  # These sort the keys of the maps they range over.
  (*github.com/llmretry/llmretry/policy.decoder).section: false
  github.com/llmretry/llmretry/internal/wire.Fields: false
  github.com/llmretry/llmretry/internal/output.SchemaOf: false
  # Its verdict is deterministic, and its caller records the wording.
  github.com/llmretry/llmretry/internal/output.Decode: false
