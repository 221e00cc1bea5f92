package config

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/llmretry/llmretry/policy"
)

// DefaultProvider is the name of a provider that was given none.
const DefaultProvider = "default"

// Provider is activities.Provider, which describes the fields, as the file spells it.
type Provider struct {
	Name      string            `yaml:"-"`
	BaseURL   string            `yaml:"base_url"`
	API       string            `yaml:"api"`
	APIKey    string            `yaml:"-"`
	APIKeyEnv string            `yaml:"api_key_env"`
	Headers   map[string]string `yaml:"headers"`
	Azure     *Azure            `yaml:"azure"`
	Transport http.RoundTripper `yaml:"-"`

	APIKeyFile  string                                `yaml:"api_key_file"`
	TokenSource func(context.Context) (string, error) `yaml:"-"`

	Rename  map[string]string                                                  `yaml:"rename"`
	Drop    []string                                                           `yaml:"drop"`
	Set     Fields                                                             `yaml:"set"`
	Rewrite func(api string, request json.RawMessage) (json.RawMessage, error) `yaml:"-"`
}

// KeySources names each source of a key that p has.
func (p Provider) KeySources() (names []string) {
	add := func(name string, given bool) {
		if given {
			names = append(names, name)
		}
	}
	add("APIKey", strings.TrimSpace(p.APIKey) != "")
	add("api_key_env", p.APIKeyEnv != "")
	add("api_key_file", p.APIKeyFile != "")
	add("TokenSource", p.TokenSource != nil)
	return names
}

// OpenAIURL is the base URL when neither the provider nor the environment has one.
const OpenAIURL = "https://api.openai.com/v1"

// URL returns the provider's base URL, or else the environment's, or else OpenAI's.
func (p Provider) URL() string {
	return cmp.Or(strings.TrimSpace(p.BaseURL), strings.TrimSpace(os.Getenv("OPENAI_BASE_URL")), OpenAIURL)
}

// Azure is activities.Azure.
type Azure struct {
	APIVersion  string            `yaml:"api_version"`
	Deployments map[string]string `yaml:"deployments"`
	EntraID     bool              `yaml:"entra_id"`
}

// Pacing is activities.Pacing.
type Pacing struct {
	Disabled bool
	Limits   []Limit
}

// Limit is activities.Limit.
type Limit struct {
	Provider          string `yaml:"provider"`
	Model             string `yaml:"model"`
	RequestsPerMinute int    `yaml:"requests_per_minute"`
	TokensPerMinute   int    `yaml:"tokens_per_minute"`
	MaxConcurrent     int    `yaml:"max_concurrent"`
}

// LimitOf returns the first limit that fits a target, or the zero Limit.
func (p Pacing) LimitOf(t policy.Target) Limit {
	for _, l := range p.Limits {
		if (l.Provider == "" || l.Provider == t.Provider) && (l.Model == "" || l.Model == t.Model) {
			return l
		}
	}
	return Limit{}
}

func (p Pacing) validate() error {
	for i, l := range p.Limits {
		if min(l.RequestsPerMinute, l.TokensPerMinute, l.MaxConcurrent) < 0 {
			return fmt.Errorf("pacing.limits[%d]: a limit cannot be negative", i)
		}
	}
	return nil
}

// addProviders keeps the file's order, because the first provider is the
// default. One that f already has stays in its place.
func (f *File) addProviders(section *yaml.Node, byName map[string]Provider) {
	for pair := range slices.Chunk(section.Content, 2) {
		p := byName[pair[0].Value]
		p.Name = pair[0].Value
		if p.APIKeyFile != "" && !filepath.IsAbs(p.APIKeyFile) {
			p.APIKeyFile = filepath.Join(f.folder, p.APIKeyFile)
		}
		if i := slices.IndexFunc(f.Providers, func(q Provider) bool { return q.Name == p.Name }); i >= 0 {
			f.Providers[i] = overlay(f.Providers[i], p)
		} else {
			f.Providers = append(f.Providers, p)
		}
	}
}

// overlay returns a provider from code with what the file sets. A key, a header
// or a rewrite that the code gave for one host never goes to another.
func overlay(code, file Provider) Provider {
	file.Transport = code.Transport
	if file.BaseURL != "" && hostOf(code.URL()) != hostOf(file.BaseURL) {
		return file
	}
	if len(file.KeySources()) == 0 {
		file.APIKey, file.APIKeyEnv = code.APIKey, code.APIKeyEnv
		file.APIKeyFile, file.TokenSource = code.APIKeyFile, code.TokenSource
	}
	file.BaseURL, file.Azure = cmp.Or(file.BaseURL, code.BaseURL), cmp.Or(file.Azure, code.Azure)
	file.API, file.Rewrite = cmp.Or(file.API, code.API), code.Rewrite
	if file.Rename == nil {
		file.Rename = code.Rename
	}
	if file.Drop == nil {
		file.Drop = code.Drop
	}
	if file.Set == nil {
		file.Set = code.Set
	}
	headers := map[string]string{}
	for _, given := range []map[string]string{code.Headers, file.Headers} {
		for name, value := range given {
			headers[http.CanonicalHeaderKey(name)] = value
		}
	}
	file.Headers = headers
	return file
}

func hostOf(baseURL string) string {
	u, err := url.Parse(strings.TrimSpace(baseURL))
	if err != nil {
		return baseURL // it is refused later, with a better message
	}
	return strings.ToLower(u.Host)
}
