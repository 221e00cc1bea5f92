package activities

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
)

// Provider is an endpoint, usually an OpenAI-compatible one. It stays in the worker: workflows
// and their histories know it only by name.
type Provider struct {
	// Name is what calls and failover lists use. Empty is "default".
	Name string
	// BaseURL is the API's root, such as https://api.openai.com/v1. Empty means
	// OPENAI_BASE_URL or else OpenAI, and OPENAI_API_KEY unless a key is given.
	BaseURL string
	// API is "openai", which is the default, "anthropic" or "gemini". Only wrapped
	// activities can call the last two, and no call fails over to another API.
	API string
	// APIKey is the key; APIKeyEnv names the environment variable that has it.
	// A provider has at most one of these, APIKeyFile and TokenSource. One with
	// a BaseURL and none of them is sent no key.
	APIKey    Secret
	APIKeyEnv string
	// APIKeyFile is the path of a file that has the key. It is read for each
	// request. While it is unreadable or empty, the last key from it is used.
	APIKeyFile string
	// TokenSource is asked for the key before each request, and again when the
	// provider refuses it. It must be safe for concurrent use, and should cache
	// its token. Its error is classified, and is transient if no rule knows it.
	TokenSource func(context.Context) (string, error) `json:"-"`
	// Headers go with every request. ${NAME} in a value is read from the
	// environment and treated as a secret.
	Headers map[string]string
	// Azure, if set, selects Azure OpenAI's routes and authentication.
	Azure *Azure
	// Transport replaces the worker's pooled one, for mutual TLS or tracing.
	// It must not retry.
	Transport http.RoundTripper

	// Rename, Drop and Set change the top-level fields of each request, in that
	// order. None may name "messages", "input" or "stream".
	//
	// Rename maps an old name to a new one. If the request already has the new
	// one, the old field is only dropped.
	Rename map[string]string
	// Drop lists the fields to leave out.
	Drop []string
	// Set adds or replaces fields, except in a request for embeddings.
	Set map[string]any
	// Rewrite comes last, and gets its own copy of the whole request. api is
	// "chat", "responses" or "embeddings". An error, or a result that is not a
	// JSON object, fails the attempt as INVALID_REQUEST, and nothing is sent.
	// It runs for each attempt, and must be safe for concurrent use.
	Rewrite func(api string, request json.RawMessage) (json.RawMessage, error) `json:"-"`
}

// Azure has the settings of an Azure OpenAI resource. A base URL that ends in
// /openai/v1 selects Azure's v1 API; any other selects its dated one.
type Azure struct {
	// APIVersion defaults to 2025-04-01-preview. The v1 API needs none.
	APIVersion string
	// Deployments maps a model to its deployment. One left out has the deployment
	// in the base URL, if that names one, and otherwise the model's name.
	Deployments map[string]string
	// EntraID sends the key as a Microsoft Entra ID bearer token.
	EntraID bool
}

// Pacing configures the gates. Its zero value has them on, learning every limit.
type Pacing struct {
	Disabled bool
	// Limits are known in advance. The first that fits a target applies to it.
	Limits []Limit
}

// Limit is what one worker may send to each model that it fits. An empty
// Provider or Model fits any, and a zero number is unknown.
type Limit struct {
	Provider          string
	Model             string
	RequestsPerMinute int
	TokensPerMinute   int
	MaxConcurrent     int
}

const redacted = "[redacted]"

// Secret is a string that prints, logs and marshals as "[redacted]".
type Secret string

func (Secret) String() string { return redacted }

// GoString implements [fmt.GoStringer].
func (Secret) GoString() string { return redacted }

// LogValue implements [slog.LogValuer].
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }

// MarshalText implements [encoding.TextMarshaler].
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }
