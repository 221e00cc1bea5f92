package provider

import (
	"cmp"
	"context"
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
	"golang.org/x/sync/singleflight"

	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/config"
)

// Endpoint is a configured provider, with the environment read in.
type Endpoint struct {
	Name string
	// API is empty for OpenAI's.
	API string
	// Unready names a credential that is missing. It fails calls rather than the
	// config, so that replay tests and other providers work without it. A key file
	// may yet appear, so only [Endpoint.Ready] covers that.
	Unready error

	set       *Set
	baseURL   url.URL // without its query, which go-openai would append paths to
	query     url.Values
	header    http.Header
	azure     *azureResource
	transport http.RoundTripper
	rewriter  rewriter
	// secrets are credentials, and possibleSecrets are header and query values that may be.
	secrets, possibleSecrets []string

	// At most one of key, keyFile and tokenSource is set.
	key, keyFile string
	tokenSource  func(context.Context) (string, error)
	keyReads     singleflight.Group
}

// The APIs other than OpenAI's.
const anthropic, gemini = "anthropic", "gemini"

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

func newEndpoint(p config.Provider) (*Endpoint, error) {
	e := &Endpoint{Name: p.Name, transport: cmp.Or[http.RoundTripper](p.Transport, sharedTransport), header: http.Header{}}
	source, keyEnv := "base_url", p.APIKeyEnv
	if strings.TrimSpace(p.BaseURL) == "" {
		source, keyEnv = "OPENAI_BASE_URL", cmp.Or(keyEnv, "OPENAI_API_KEY")
	}
	if err := e.setURL(p.URL()); err != nil {
		return nil, fmt.Errorf("%s %w", source, err)
	}
	if err := e.setAPI(p); err != nil {
		return nil, err
	}
	if err := e.setHeaders(p.Headers); err != nil {
		return nil, err
	}
	if err := e.setKey(p, keyEnv); err != nil {
		return nil, err
	}
	var err error
	if e.rewriter, err = newRewriter(p); err != nil {
		return nil, err
	}
	if p.Azure != nil {
		e.useAzure(*p.Azure)
	}
	return e, nil
}

func (e *Endpoint) setAPI(p config.Provider) error {
	switch api := strings.ToLower(strings.TrimSpace(p.API)); {
	case api == "" || api == "openai":
	case api != anthropic && api != gemini:
		return fmt.Errorf("api must be openai, anthropic or gemini, not %.40q", p.API)
	case strings.TrimSpace(p.BaseURL) == "":
		return fmt.Errorf("api %s needs a base_url", api)
	default:
		e.API = api
	}
	return nil
}

func (e *Endpoint) setKey(p config.Provider, keyEnv string) error {
	if err := checkKeySources(p); err != nil {
		return err
	}
	if e.keyFile, e.tokenSource = p.APIKeyFile, p.TokenSource; e.keyFile != "" || e.tokenSource != nil {
		return nil
	}
	e.key = cmp.Or(strings.TrimSpace(p.APIKey), env(keyEnv))
	if hasControlCharacter(e.key) {
		return fmt.Errorf("its key %w", errControlCharacter)
	}
	required := p.APIKeyEnv != "" || e.isHosted() && len(e.secrets)+len(e.possibleSecrets) == 0 && p.Transport == nil
	if e.key == "" && required {
		e.Unready = missingKey(e.Name, keyEnv)
	}
	e.secrets = append(e.secrets, e.key)
	return nil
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

func (e *Endpoint) setURL(raw string) error {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("must be an http or https URL, such as " + config.OpenAIURL)
	}
	e.query = u.Query()
	for name, values := range e.query {
		if secretName.MatchString(name) {
			e.possibleSecrets = append(e.possibleSecrets, values[0])
		}
	}
	if password, ok := u.User.Password(); ok {
		e.secrets = append(e.secrets, password, u.User.Username()+":"+password)
	}
	// People paste the URL of the call that they know.
	u.Path = pastedRoute.ReplaceAllString(u.Path, "")
	u.RawQuery, u.Fragment = "", ""
	e.baseURL = *u
	return nil
}

func (e *Endpoint) setHeaders(headers map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		value := envReference.ReplaceAllStringFunc(strings.TrimSpace(headers[name]), func(reference string) string {
			variable := reference[2 : len(reference)-1]
			if env(variable) == "" {
				e.Unready = fmt.Errorf("provider %q needs %s for its %s header, and it is not set", e.Name, variable, name)
			}
			e.possibleSecrets = append(e.possibleSecrets, env(variable))
			return env(variable)
		})
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("header %q is not a valid HTTP header", name)
		}
		if secretName.MatchString(name) {
			e.possibleSecrets = append(e.possibleSecrets, value[strings.LastIndexByte(value, ' ')+1:])
		}
		e.header.Set(name, value)
	}
	return nil
}

func (e *Endpoint) isHosted() bool {
	host := "." + strings.ToLower(e.baseURL.Hostname())
	return slices.ContainsFunc(hosted, func(domain string) bool { return strings.HasSuffix(host, "."+domain) })
}

func (e *Endpoint) clientConfig(key, model string) openai.ClientConfig {
	if e.azure != nil {
		return e.azure.clientConfig(key, model)
	}
	client := openai.DefaultConfig(key)
	client.BaseURL = e.baseURL.String()
	return client
}

// Address returns the host and the port that requests go to.
func (e *Endpoint) Address() string { return e.baseURL.Host }

// ModelField returns what a request's body must name as its model.
func (e *Endpoint) ModelField(api answer.API, model string) string {
	if e.azure != nil && (e.azure.v1 || api == answer.Responses) {
		return e.azure.deployment(model)
	}
	return model
}

// env trims the line end that a Windows .env file or a mounted secret leaves.
func env(name string) string { return strings.TrimSpace(os.Getenv(name)) }
