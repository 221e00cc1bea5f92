// Package console is a web page, and the JSON API under it, that shows which
// calls are stuck, why, and when they try next; steers them; and edits the policy.
//
// It is embedded whole, and can be mounted under any path that ends in a slash.
// By default it answers only to this machine. It never shows a key, and cannot
// change providers.
package console

import (
	"cmp"
	"embed"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/starter"
)

// Options configure a console. Plugin and Client are required.
type Options struct {
	// Plugin has the policy and the gates.
	Plugin *llmretry.Plugin
	// Client finds and steers the calls of its whole namespace.
	Client client.Client
	// Namespace and DataConverter repeat the client's, if they are not the defaults.
	Namespace     string
	DataConverter converter.DataConverter
	// WebUI is the address of Temporal's Web UI. Without it, calls have no links.
	WebUI string

	// Token must come with each API request, as "Authorization: Bearer TOKEN".
	// Without one, only requests from loopback are served and, on Linux, only
	// those of this process's user and root.
	Token string
	// Share admits the machine's other users without a Token.
	Share bool
	// BehindAuth says that your own middleware decides who gets here, so that
	// other machines need no Token.
	BehindAuth bool
	// Hosts are the names that the console answers to, besides localhost.
	Hosts []string

	// Metrics, if set, is served as "metrics", under the same guard as the API.
	Metrics http.Handler
	// Logger is told of saves and of actions on calls. Nil is [slog.Default].
	Logger *slog.Logger
}

//go:embed assets
var assets embed.FS

type console struct {
	Options
	host    *host.Host
	starter *starter.Client
	cache   *callCache
	api     *http.ServeMux
}

// New returns the console's handler, and panics if a required option is missing.
// It needs no closing: it asks Temporal about calls only while someone is looking.
func New(options Options) http.Handler {
	if options.Plugin == nil || options.Client == nil {
		panic("console: Options.Plugin and Options.Client are required")
	}
	options.Namespace = cmp.Or(options.Namespace, client.DefaultNamespace)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	c := &console{
		Options: options,
		host:    host.Of(options.Plugin),
		starter: starter.New(options.Client, starter.Options{Namespace: options.Namespace, DataConverter: options.DataConverter}),
		api:     http.NewServeMux(),
	}
	c.cache = &callCache{
		temporal: options.Client, starter: c.starter, host: c.host,
		workflows: map[string]*cachedWorkflow{}, failures: map[string]starter.Failure{}, lastCall: map[string]time.Time{},
	}

	c.api.Handle("GET /api/about", endpoint(c.about))
	c.api.Handle("GET /api/policy", endpoint(c.getPolicy))
	c.api.Handle("PUT /api/policy", endpoint(c.putPolicy))
	c.api.Handle("POST /api/schedule", endpoint(c.schedule))
	c.api.Handle("POST /api/try", endpoint(c.try))
	c.api.Handle("GET /api/calls", endpoint(c.calls))
	c.api.Handle("GET /api/attempts", endpoint(c.attemptLog))
	c.api.Handle("GET /api/selection", endpoint(c.selection))
	c.api.Handle("POST /api/steer", endpoint(c.steer))
	if options.Metrics != nil {
		c.api.Handle("GET /metrics", options.Metrics)
	}
	return c
}

func (c *console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setSafeHeaders(w.Header())
	route, isAPI := routeOf(r.URL.Path)
	if err := c.admit(r, isAPI); err != nil {
		writeProblem(w, err)
		return
	}
	r = r.Clone(r.Context())
	r.URL.Path, r.URL.RawPath = route, ""
	switch {
	case isAPI:
		c.api.ServeHTTP(w, r)
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		http.ServeFileFS(w, r, assets, "assets/"+cmp.Or(strings.TrimPrefix(route, "/"), "index.html"))
	default:
		http.Error(w, "method not allowed", http.StatusMethodNotAllowed)
	}
}

// routeOf reads only the end of a path, so that a prefix need not be stripped.
func routeOf(urlPath string) (route string, isAPI bool) {
	dir, name := path.Split(urlPath)
	if path.Base(dir) == "api" && name != "" && path.Ext(name) == "" {
		return "/api/" + name, true
	}
	return "/" + name, name == "metrics"
}
