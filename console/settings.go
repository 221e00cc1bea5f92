package console

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/config"
	"github.com/llmretry/llmretry/policy"
)

// about is what the page needs to know of the worker, beside the policy.
type about struct {
	Namespace string          `json:"namespace"`
	WebUI     string          `json:"web_ui"`
	File      string          `json:"file"`
	Providers []string        `json:"providers"`
	Codes     []classify.Code `json:"codes"`
	Defaults  policy.Policy   `json:"defaults"`
	// ConfigVersion changes with the policy, the providers and the rules.
	ConfigVersion string `json:"config_version"`
	// BlacklistCodes are to a blacklist what the default codes are to a whitelist.
	BlacklistCodes policy.Codes `json:"blacklist_codes"`
	// ConfigError is why the file is not in force, and NotReady names missing keys.
	ConfigError string `json:"config_error,omitempty"`
	NotReady    string `json:"not_ready,omitempty"`
}

func (c *console) about(http.ResponseWriter, *http.Request) (any, error) {
	blacklist, err := policy.Default().With(func(p *policy.Policy) { p.Retry.Mode = policy.Blacklist })
	current := c.host.Config.Latest()
	return about{
		Namespace: c.Namespace, WebUI: strings.TrimSuffix(c.WebUI, "/"), File: c.host.Config.Path,
		Providers: current.Providers.Names(), Codes: classify.Codes(), ConfigVersion: current.Version(),
		Defaults: policy.Default(), BlacklistCodes: blacklist.Retry.Codes,
		ConfigError: c.redacted(c.Plugin.ConfigError()), NotReady: c.redacted(c.Plugin.Ready()),
	}, err
}

// redacted is for errors that may quote the config file.
func (c *console) redacted(err error) string {
	if err == nil {
		return ""
	}
	return c.host.Config.Current().Providers.Redact(err.Error())
}

func (c *console) getPolicy(w http.ResponseWriter, _ *http.Request) (any, error) {
	current := c.host.Config.Latest()
	w.Header().Set("ETag", `"`+current.Version()+`"`)
	return current.Policy, nil
}

func (c *console) putPolicy(w http.ResponseWriter, r *http.Request) (any, error) {
	next, err := c.readPolicy(w, r)
	if err != nil {
		return nil, err
	}
	version, err := c.expectedVersion(r)
	if err == nil {
		version, err = c.host.Config.Save(next, version)
	}
	if err != nil {
		refusal := problemOf(err)
		refusal.Message = c.redacted(err)
		return nil, refusal
	}
	c.Logger.Info("Saved the policy from the console", "file", c.host.Config.Path, "from", r.RemoteAddr)
	w.Header().Set("ETag", `"`+version+`"`)
	return next, nil
}

// expectedVersion returns the version that If-Match insists on, or "" for any.
func (c *console) expectedVersion(r *http.Request) (string, error) {
	tags := r.Header.Values("If-Match")
	if len(tags) == 0 {
		return "", nil
	}
	current := c.host.Config.Latest().Version()
	for tag := range strings.SplitSeq(strings.Join(tags, ","), ",") {
		// A compressing proxy marks the tag as weak.
		switch strings.Trim(strings.TrimPrefix(strings.TrimSpace(tag), "W/"), `"`) {
		case "*":
			return "", nil
		case current:
			return current, nil
		}
	}
	return "", config.ErrChanged
}

func (c *console) readPolicy(w http.ResponseWriter, r *http.Request) (policy.Policy, error) {
	var object json.RawMessage
	if err := readJSON(w, r, &object); err != nil {
		return policy.Policy{}, err
	}
	return c.parsePolicy(object)
}

// parsePolicy reads a whole policy: the keys that it leaves out take their defaults.
func (c *console) parsePolicy(object json.RawMessage) (policy.Policy, error) {
	p, err := policy.Default().Patch(object)
	var fieldErrors, unknownProviders policy.FieldErrors
	if err != nil && !errors.As(err, &fieldErrors) {
		return p, badRequest("%v", err)
	}
	if errors.As(c.host.Config.Latest().Providers.CheckFailover(p), &unknownProviders) {
		fieldErrors = append(fieldErrors, unknownProviders...)
	}
	for i, fieldError := range fieldErrors {
		if config.IsWorkerKey(fieldError.Field) {
			fieldErrors[i].Message = "is not part of the policy, and can be changed only in the config file"
		}
	}
	if len(fieldErrors) > 0 {
		return p, fieldErrors
	}
	return p, nil
}
