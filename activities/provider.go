package activities

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/sashabaranov/go-openai"
	"golang.org/x/net/http/httpguts"

	"github.com/llmretry/llmretry/internal/answer"
)

const (
	defaultProviderName = "default"
	defaultBaseURL      = "https://api.openai.com/v1"
)

// Provider is an OpenAI-compatible endpoint. It stays in the worker: workflows
// and their histories know it only by name.
type Provider struct {
	// Name is what calls and failover lists use. Empty is "default".
	Name string `yaml:"-"`
	// BaseURL is the API's root, such as https://api.openai.com/v1. Empty means
	// OPENAI_BASE_URL or else OpenAI, and OPENAI_API_KEY unless a key is given.
	BaseURL string `yaml:"base_url"`
	// APIKey is the key; APIKeyEnv names the environment variable that has it.
	// A provider with a BaseURL and neither of these is sent no key.
	APIKey    Secret `yaml:"-"`
	APIKeyEnv string `yaml:"api_key_env"`
	// Headers go with every request. ${NAME} in a value is read from the
	// environment and treated as a secret.
	Headers map[string]string `yaml:"headers"`
	// Azure, if set, selects Azure OpenAI's routes and authentication.
	Azure *Azure `yaml:"azure"`
	// Transport replaces the worker's pooled one, for mutual TLS or tracing.
	// It must not retry.
	Transport http.RoundTripper `yaml:"-"`
}

// endpoint is a Provider with the environment read in.
type endpoint struct {
	name      string
	baseURL   url.URL // without its query, which go-openai would append paths to
	query     url.Values
	key       Secret
	header    http.Header
	azure     *azureResource
	transport http.RoundTripper
	// secrets are credentials; suspects are header and query values that may be.
	secrets, suspects []Secret
	// unready is the credential that is missing. It fails calls rather than the
	// config, so that replay tests and other providers work without it.
	unready error
}

// hosted lists the domains that are known to refuse a request without a key.
var hosted = []string{
	"openai.com", "azure.com", "anthropic.com", "googleapis.com", "openrouter.ai", "groq.com", "mistral.ai",
	"deepseek.com", "together.xyz", "together.ai", "fireworks.ai", "cerebras.ai", "x.ai", "cohere.ai",
}

var (
	envReference = regexp.MustCompile(`\$\{(\w+)\}`)
	// A key pasted in place of a variable's name must not be repeated in a message.
	printableEnvName = regexp.MustCompile(`^([A-Z][A-Z0-9_]*|[a-z_]+)$`)
	pastedRoute      = regexp.MustCompile(`(/chat/completions|/responses|/embeddings)?/*$`)
	secretName       = regexp.MustCompile(`(?i)auth|key|token|secret|cookie|password|signature|^(sig|code)$`)
)

func (p Provider) name() string { return cmp.Or(p.Name, defaultProviderName) }

func (p Provider) resolve() (*endpoint, error) {
	e := &endpoint{name: p.name(), transport: p.Transport, header: http.Header{}}
	baseURL, source, keyEnv := p.BaseURL, "base_url", p.APIKeyEnv
	if strings.TrimSpace(baseURL) == "" {
		baseURL, source = cmp.Or(env("OPENAI_BASE_URL"), defaultBaseURL), "OPENAI_BASE_URL"
		keyEnv = cmp.Or(keyEnv, "OPENAI_API_KEY")
	}
	if err := e.setURL(baseURL); err != nil {
		return nil, fmt.Errorf("%s %w", source, err)
	}
	if err := e.setHeaders(p.Headers); err != nil {
		return nil, err
	}

	e.key = Secret(cmp.Or(strings.TrimSpace(string(p.APIKey)), env(keyEnv)))
	if !httpguts.ValidHeaderFieldValue(string(e.key)) {
		return nil, errors.New("its key has a line end or a control character in it")
	}
	required := p.APIKeyEnv != "" || e.isHosted() && len(e.secrets)+len(e.suspects) == 0 && p.Transport == nil
	if e.key == "" && required {
		e.unready = missingKey(e.name, keyEnv)
	}
	e.secrets = append(e.secrets, e.key)
	if p.Azure != nil {
		e.useAzure(*p.Azure)
	}
	return e, nil
}

func missingKey(provider, keyEnv string) error {
	switch {
	case keyEnv == "":
		return fmt.Errorf("provider %q has no key: set its api_key_env to the variable that holds one", provider)
	case printableEnvName.MatchString(keyEnv):
		return fmt.Errorf("provider %q has no key: %s is not set", provider, keyEnv)
	default:
		return fmt.Errorf("provider %q has no key: api_key_env must be the name of a variable that is set, not the key itself", provider)
	}
}

func (e *endpoint) setURL(raw string) error {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("must be an http or https URL, such as " + defaultBaseURL)
	}
	e.query = u.Query()
	for name, values := range e.query {
		if secretName.MatchString(name) {
			e.suspects = append(e.suspects, Secret(values[0]))
		}
	}
	if password, ok := u.User.Password(); ok {
		e.secrets = append(e.secrets, Secret(password), Secret(u.User.Username()+":"+password))
	}
	// People paste the URL of the call that they know.
	u.Path = pastedRoute.ReplaceAllString(u.Path, "")
	u.RawQuery, u.Fragment = "", ""
	e.baseURL = *u
	return nil
}

func (e *endpoint) setHeaders(headers map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		value := envReference.ReplaceAllStringFunc(strings.TrimSpace(headers[name]), func(reference string) string {
			variable := reference[2 : len(reference)-1]
			if env(variable) == "" {
				e.unready = fmt.Errorf("provider %q needs %s for its %s header, and it is not set", e.name, variable, name)
			}
			e.suspects = append(e.suspects, Secret(env(variable)))
			return env(variable)
		})
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("header %q is not a valid HTTP header", name)
		}
		if secretName.MatchString(name) {
			e.suspects = append(e.suspects, Secret(value[strings.LastIndexByte(value, ' ')+1:]))
		}
		e.header.Set(name, value)
	}
	return nil
}

func (e *endpoint) isHosted() bool {
	host := "." + strings.ToLower(e.baseURL.Hostname())
	return slices.ContainsFunc(hosted, func(domain string) bool { return strings.HasSuffix(host, "."+domain) })
}

func (e *endpoint) clientConfig(model string) openai.ClientConfig {
	if e.azure != nil {
		return e.azure.clientConfig(e.key, model)
	}
	config := openai.DefaultConfig(string(e.key))
	config.BaseURL = e.baseURL.String()
	return config
}

// modelField returns what a request's body must name as its model.
func (e *endpoint) modelField(api answer.API, model string) string {
	if e.azure != nil && (e.azure.v1 || api == answer.Responses) {
		return e.azure.deployment(model)
	}
	return model
}

// env trims the line end that a Windows .env file or a mounted secret leaves.
func env(name string) string { return strings.TrimSpace(os.Getenv(name)) }
