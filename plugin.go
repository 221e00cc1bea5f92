// Package llmretry makes LLM calls in Temporal workflows finish whenever they
// can, and stop at once when they cannot.
//
// Add a [Plugin] to your worker, then make calls with package workflows:
//
//	plugin, err := llmretry.New(llmretry.Options{})
//	w := worker.New(c, "agents", worker.Options{Plugins: []worker.Plugin{plugin}})
//
//	result, err := workflows.Chat(ctx, openai.ChatCompletionRequest{...})
package llmretry

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/config"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/internal/provider"
	"github.com/llmretry/llmretry/internal/transcript"
	"github.com/llmretry/llmretry/policy"
)

// Options configure a [Plugin]. The zero value has the default policy, and one
// provider from OPENAI_BASE_URL and OPENAI_API_KEY.
type Options struct {
	// ConfigFile is a YAML file that is laid over the fields below. A change to
	// it applies without a restart; a broken one keeps the last good config.
	ConfigFile string
	// ConfigFileOptional lets the file be missing until it first appears.
	ConfigFileOptional bool

	// Policy is nil for [policy.Default].
	Policy *policy.Policy
	// Providers are where requests may go. The default is the one named
	// "default", or else the first.
	Providers []activities.Provider
	Pacing    activities.Pacing
	// Rules are tried before the classifier's own.
	Rules []classify.Rule

	// Sink, if set, receives streamed answers live.
	Sink activities.Sink
	// CacheBytes bounds the transcripts kept in memory. Zero is 64 MiB.
	CacheBytes int
	// StopTimeout is how long a stopping worker lets requests in flight finish.
	// Zero waits for each, up to its own timeout.
	StopTimeout time.Duration
	// Logger is told of config reloads. Nil is [slog.Default]. Attempts are
	// logged through the Temporal client's logger.
	Logger *slog.Logger
}

// Plugin adds llmretry's workflows and activities to workers and replayers. It is
// safe for concurrent use, by several of each. For tests, see package llmtest.
type Plugin struct {
	worker.PluginBase
	hostHandle
	stopTimeout time.Duration

	mu      sync.Mutex
	workers map[string]*workerState
}

type hostHandle = host.Handle

// New returns a plugin, or an error that names what is wrong with the options
// or the config file. A missing key is not an error here; see [Plugin.Ready].
func New(options Options) (*Plugin, error) {
	if options.CacheBytes < 0 || options.StopTimeout < 0 {
		return nil, errors.New("CacheBytes and StopTimeout cannot be negative")
	}
	source, err := config.Open(options.ConfigFile, options.ConfigFileOptional, options.asFile(), new(provider.Keyring).NewSet, cmp.Or(options.Logger, slog.Default()))
	if err != nil {
		return nil, err
	}
	h := &host.Host{Config: source, Cache: transcript.NewCache(cmp.Or(options.CacheBytes, 64<<20))}
	if sink := options.Sink; sink != nil {
		h.Sink = func(token provider.Token) { sink(activities.Token(token)) }
	}
	return &Plugin{hostHandle: host.NewHandle(h), stopTimeout: options.StopTimeout, workers: map[string]*workerState{}}, nil
}

// asFile returns the options that a config file can also set.
func (o Options) asFile() config.File {
	file := config.File{Policy: policy.Default(), Pacing: config.Pacing{Disabled: o.Pacing.Disabled}, Rules: o.Rules}
	if o.Policy != nil {
		file.Policy = o.Policy.Clone()
	}
	for _, p := range o.Providers {
		file.Providers = append(file.Providers, config.Provider{
			Name: cmp.Or(p.Name, config.DefaultProvider), BaseURL: p.BaseURL, API: p.API, APIKey: string(p.APIKey), APIKeyEnv: p.APIKeyEnv,
			APIKeyFile: p.APIKeyFile, TokenSource: p.TokenSource,
			Headers: p.Headers, Azure: (*config.Azure)(p.Azure), Transport: p.Transport,
			Rename: p.Rename, Drop: p.Drop, Set: p.Set, Rewrite: p.Rewrite,
		})
	}
	for _, limit := range o.Pacing.Limits {
		file.Pacing.Limits = append(file.Pacing.Limits, config.Limit(limit))
	}
	return file
}

// MustNew is [New] for a program that cannot go on without the plugin.
func MustNew(options Options) *Plugin {
	plugin, err := New(options)
	if err != nil {
		panic(fmt.Errorf("llmretry: %w", err))
	}
	return plugin
}

// Policy returns a copy of the policy that the next call will record.
func (p *Plugin) Policy() policy.Policy { return host.Of(p).Config.Latest().Policy.Clone() }

// SetPolicy applies from the next call on, until the config file next changes.
func (p *Plugin) SetPolicy(next policy.Policy) error { return host.Of(p).Config.SetPolicy(next) }

// Ready returns an error if a provider lacks its key. Calls to it fail with AUTH.
// It reads key files, but does not call a token source.
func (p *Plugin) Ready() error { return host.Of(p).Config.Latest().Providers.Ready() }

// ConfigError returns why the config file, as it is now, is not in force.
func (p *Plugin) ConfigError() error { return host.Of(p).Config.Latest().Problem }
